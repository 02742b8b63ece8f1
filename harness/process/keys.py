"""The placeholders that a command gets for its keys and its cloud credentials."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ...proxy.hosts import HostPort, HostRules, Treatment
from ...proxy.transports.forward.authority import write_private
from ...store.redact.placeholders import PLACEHOLDER_KEY
from ...wire.hosts import PROVIDER_HOSTS, VENDORS, host_matches, is_provider_key
from ...wire.http.endpoints import authority_of

# openai-agents uploads its traces to OpenAI whatever the base URL is.
_NO_TRACING = {"OPENAI_AGENTS_DISABLE_TRACING": "1"}
_AWS_HOST = re.compile(
    r"https://[^/]*?(?:\.([a-z]{2}(?:-[a-z]+)+-\d))?\.(?:amazonaws\.com|api\.aws)/"
)
_BEDROCK_PATH = re.compile(r"/model/[^/]+/(?:converse|invoke)")
_VERTEX_PATH = re.compile(r"/projects/([^/]+)/locations/([^/]+)/(?:publishers|endpoints)/")
_USUAL_REGION = "us-east-1"
_GOOGLE_SECRETS = ("client_id", "client_secret", "refresh_token")


def placeholder_keys(environ: Mapping[str, str], urls: Iterable[str] = ()) -> dict[str, str]:
    """With these, a request that goes around the proxy cannot spend or leak a real key.

    An SDK refuses to start without its key, so each provider in `urls` gets one too.
    """
    hosts = set(map(authority_of, urls))
    recorded = (k for p, k in PROVIDER_HOSTS.items() if any(host_matches(p, h) for h in hosts))
    # A key that opens more than a model, as Hugging Face's does, stays if it is there.
    needed = [key for key in recorded if key and key not in environ]
    needed += [vendor.key_variables[0] for vendor in VENDORS.values()]
    return (
        dict.fromkeys([*filter(is_provider_key, environ), *needed], PLACEHOLDER_KEY) | _NO_TRACING
    )


def live_keys(rules: HostRules) -> set[str]:
    """The keys of the providers that `--live` names, which must stay real."""
    keys = {key for host, key in PROVIDER_HOSTS.items() if _is_live(rules, host)}
    vendors = (vendor.key_variables for vendor in VENDORS.values())
    return keys.union(*(names for names in vendors if names[0] in keys))


def absent_keys(environ: Mapping[str, str]) -> dict[str, str]:
    """For a run that may replay or record. The user's own values stay."""
    no_tracing = {name: value for name, value in _NO_TRACING.items() if name not in environ}
    return absent_vendor_keys(VENDORS, environ) | no_tracing


def absent_vendor_keys(vendors: Iterable[str], environ: Mapping[str, str]) -> dict[str, str]:
    """Placeholders for those whose key is not set, since SDKs refuse to start without one."""
    names = (VENDORS[vendor].key_variables for vendor in vendors)
    return {each[0]: PLACEHOLDER_KEY for each in names if not any(map(environ.get, each))}


def cloud_credentials(
    urls: Iterable[str], rules: HostRules, environ: Mapping[str, str], folder: Path
) -> dict[str, str]:
    """What the SDK of each cloud in `urls` needs to sign, unless one of its hosts is live."""
    settings: dict[str, str] = {}
    places: dict[str, str] = {}
    live = " ".join(pattern.host for pattern in rules.live)
    for url in urls:
        aws, vertex = _AWS_HOST.match(url), _VERTEX_PATH.search(url)
        if (aws or _BEDROCK_PATH.search(url)) and "amazonaws.com" not in live:
            settings |= _aws_keys(environ)
            region = (aws and aws[1]) or places.get("AWS_REGION", _USUAL_REGION)
            places |= dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), region)
        if vertex and "googleapis.com" not in live:
            settings["GOOGLE_APPLICATION_CREDENTIALS"] = str(_google_credentials(folder))
            places |= {"GOOGLE_CLOUD_PROJECT": vertex[1], "GOOGLE_CLOUD_LOCATION": vertex[2]}
    return settings | {name: value for name, value in places.items() if not environ.get(name)}


def _is_live(rules: HostRules, pattern: str) -> bool:
    named = any(host_matches(pattern, each.host) for each in rules.live)
    return named or rules.treatment(HostPort(pattern, 443)) is Treatment.LIVE


def _aws_keys(environ: Mapping[str, str]) -> dict[str, str]:
    tokens = [name for name in ("AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN") if name in environ]
    return dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", *tokens], PLACEHOLDER_KEY)


def _google_credentials(folder: Path) -> Path:
    if not (path := folder / "google-placeholder.json").exists():
        user = {"type": "authorized_user", **dict.fromkeys(_GOOGLE_SECRETS, PLACEHOLDER_KEY)}
        write_private(path, json.dumps(user).encode())
    return path
