"""Tokens that are known by their shape, whatever stands around them."""

import re
from functools import partial

from .cues import Cue, Found
from .looks import reads_as_words, starts_token

_ALNUM, _HEX, _URL, _DOTTED = "[A-Za-z0-9]", "[a-f0-9]", r"[\w-]", r"[\w.-]"
_BASE64 = r"(?:[A-Za-z0-9+/]|\\+/)"
# By service: the ways in which a token starts, and the rest of it.
_SHAPES = {
    "OpenAI, Anthropic, OpenRouter, DeepSeek": ("sk-", _URL + "{20,600}"),
    "OpenAI Realtime": ("ek_", r"\w{24,120}"),
    "Cerebras, Groq, xAI, Perplexity": ("csk- gsk_ xai- pplx-", _ALNUM + "{32,120}"),
    "Hugging Face, Replicate": ("hf_ api_org_ r8_", _ALNUM + "{30,60}"),
    "NVIDIA, Tavily, Pinecone, LangSmith": ("nvapi- tvly- pcsk_ lsv2_", _URL + "{30,160}"),
    "Google": ("AIza GOCSPX-", _URL + "{26,60}"),
    "Google OAuth": ("ya29. 1//0", _DOTTED + "{40,2000}"),
    # In the console's CSV file, the secret key follows its id.
    "AWS": ("AKIA ASIA", "[A-Z0-9]{16}(?:,[A-Za-z0-9+/]{40})?"),
    "Bedrock": ("ABSK bedrock-api-", "(?:key-)?" + _BASE64 + "{60,4000}=*"),
    "Alibaba": ("LTAI", _ALNUM + "{20}"),
    "GitHub": ("ghp_ gho_ ghs_ ghu_ ghr_", _ALNUM + "{36,255}"),
    "GitHub fine-grained": ("github_pat_", r"\w{50,255}"),
    "GitLab": (
        "glpat- glptt- glrt- gldt- glft- glimt- glsoat- glffct- glcbt- gloas- glagent- GR1348941",
        _URL + r"{20,320}(?:\.[0-9a-z.]{9,12}(?<!\.))?",
    ),
    "Slack": ("xox", r"[abcdeoprs][.-][\w.%-]{20,300}(?<!\.)"),
    "Slack apps": ("xapp-", r"\d-" + _URL + "{20,200}"),
    "Stripe webhooks": ("whsec_", "[A-Za-z0-9+/]{16,200}=*"),
    "Square": ("sq0", "[a-z]{3}-" + _URL + "{22,60}"),
    "Square, Facebook": ("EAA", "[A-Z]" + _URL + "{58,400}"),
    "Shopify": ("shpat_ shpca_ shppa_ shpss_", "[a-fA-F0-9]{32}"),
    "SendGrid": ("SG.", _URL + r"{16,32}\." + _URL + "{30,64}"),
    "Twilio, Mailgun": ("SK key-", _HEX + "{32}"),
    "Brevo": ("xkeysib-", _URL + "{60,100}"),
    "npm, Notion, Linear, Prefect": ("npm_ ntn_ lin_api_ pnu_", _ALNUM + "{36,60}"),
    "PyPI": ("pypi-Ag", _URL + "{50,1000}"),
    "RubyGems, Pulumi, Supabase": ("rubygems_ pul- sbp_", _HEX + "{40,48}"),
    "Docker Hub, Supabase, PlanetScale": ("dckr_ sb_secret_ pscale_", _DOTTED + r"{24,90}(?<!\.)"),
    "DigitalOcean": ("dop_v1_ doo_v1_ dor_v1_", _HEX + "{64}"),
    "Databricks": ("dapi", _HEX + r"{32}(?:-\d)?"),
    "Doppler, Vault": ("dp.pt. dp.st. hvs. hvb.", _DOTTED + r"{24,400}(?<!\.)"),
    "Heroku, Postman, New Relic, Tailscale": ("HRKU- PMAK- NRAK- tskey-", _URL + "{27,100}"),
    "Fly.io": ("fo1_ fm2_", "[\\w+/-]{43,2000}=*"),
    "Grafana": ("glc_ glsa_", "[\\w+/]{32,400}=*"),
    "Sentry, Sourcegraph": ("sntry sgp_", r"[\w+/=]{40,400}"),
    "Grafana, older": ("eyJrIjoi", _ALNUM + "{60,400}=*"),
    "SonarQube, ElevenLabs, Shippo": (
        "squ_ sqp_ sqa_ sk_ shippo_live_ shippo_test_",
        _HEX + "{40,48}",
    ),
    "Dynatrace": ("dt0c01.", _ALNUM + r"{24}\." + _ALNUM + "{64}"),
    "EasyPost, Clojars, ReadMe, Adobe": ("EZAK EZTK CLOJARS_ rdme_ p8e-", _ALNUM + "{32,70}"),
    "Duffel, Typeform": ("duffel_ tfp_", r"[\w=.-]{43,70}(?<!\.)"),
    "Netlify, Fireworks": ("nfp_ fw_", _ALNUM + "{22,60}"),
    "Mapbox": ("sk.eyJ", _DOTTED + r"{60,400}(?<!\.)"),
    "Atlassian": ("ATATT", r"[\w=-]{100,300}"),
    "Artifactory": ("AKCp cmVmd", _ALNUM + "{59,70}"),
    "1Password": ("ops_eyJ", r"[\w+/-]{100,2000}=*"),
    "OpenShift": ("sha256~", _URL + "{43}"),
    "Airtable": ("pat", _ALNUM + r"{14}\." + _HEX + "{64}"),
    "age": ("AGE-SECRET-", "KEY-1[A-Z0-9]{58}"),
    "JSON Web Tokens": ("eyJ", _URL + r"{10,2000}\.[\w-]{0,20000}(?:\.[\w-]{8,20000}){1,3}"),
}
# Here the fixed text is inside the token. By service: what precedes it, itself, and what follows.
_INSIDE = {
    "Stripe, Clerk": ("[rs]", "k_live_", _ALNUM + "{16,200}"),
    "Stripe, Clerk, for tests": ("[rs]", "k_test_", _ALNUM + "{24,200}"),
    "Terraform Cloud": (_ALNUM + "{14}", ".atlasv1.", r"[\w=-]{60,80}"),
    "Telegram": (r"\d{8,12}", ":AA", _URL + "{32,34}"),
    "Mailchimp": (_HEX + "{32}", "-us", r"\d\d?"),
    "Azure OpenAI and other Azure services": (_ALNUM + "{52}", "JQQJ99", _ALNUM + "{26}"),
    "Discord": (r"[MNO][\w-]{23,27}", ".G", r"[\w-]{5}\.[\w-]{38}"),
    "Microsoft Entra": (r"[\w~.]{3}", "8Q~", r"[\w~.-]{31,34}"),
    "Microsoft Entra, older": (r"[\w~.]{3}", "7Q~", r"[\w~.-]{31,34}"),
}

_OPAQUE_FIELD = re.compile(rb'(?:[sS]ignature|encrypted_\w+|"data)\\*": ?\\*"[\w+/=-]*\Z')
_BASE64_BEFORE = re.compile(rb"[\w+/-]{32}[+/_-]\Z")
_BASE64_AFTER = re.compile(rb"[+/][A-Za-z0-9+/]{32}")
_ESCAPE = re.compile(rb"\\+(?:u....|.)")
_JOINED_BEFORE = re.compile(rb"(?<!\\)[A-Za-z0-9][_-]\Z|_\Z")


def _prefixed(data: bytes, start: int, rest: re.Match[bytes]) -> list[Found]:
    before = data[max(0, start - 64) : start]
    # A diff's minus is no part of the token, though a hyphen after a word is.
    joined = _JOINED_BEFORE.search(before) and not starts_token(data, start - 1)
    in_blob = (blob := _BASE64_BEFORE.search(before)) and not reads_as_words(blob[0])
    if joined or in_blob or not starts_token(data, start) or _OPAQUE_FIELD.search(before):
        return []
    if _BASE64_AFTER.match(data, rest.end()) or (reads_as_words(rest[0]) and not rest[0].isalnum()):
        return []
    return [Found(start, rest.end(), certain=True)]


def _inside(lead: str, data: bytes, start: int, rest: re.Match[bytes]) -> list[Found]:
    low = max(0, start - 64)
    # The digits of an escape are no part of it.
    low = max([low, *(escape.end() for escape in _ESCAPE.finditer(data, max(0, low - 5), start))])
    found = re.compile(rf"{lead}\Z".encode()).search(data, low, start)
    return [Found(found.start(), rest.end(), certain=True)] if found else []


def _whole(rest: str) -> bytes:
    return rf"(?>{rest})(?![\w-])".encode()


CUES = [
    *(
        Cue(prefix.encode(), _whole(rest), _prefixed)
        for prefixes, rest in _SHAPES.values()
        for prefix in prefixes.split()
    ),
    *(
        Cue(fixed.encode(), _whole(rest), partial(_inside, lead))
        for lead, fixed, rest in _INSIDE.values()
    ),
]
