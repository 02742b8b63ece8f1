"""A network namespace with no way out, in which a second address stands for the internet."""

import json
import os
import ssl
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
import trustme

from support import RETAPE, ROOT, clean_env, eventually

INTERNET = "198.51.100.7"
HOSTS = [
    "shop.example",
    "bank.example",
    "fares.example",
    "app.posthog.com",
    "api.openai.com",
    "api.anthropic.com",
    "generativelanguage.googleapis.com",
    "corp.openai.azure.com",
    "api.groq.com",
    "api.mistral.ai",
    "openrouter.ai",
    "europe-west4-aiplatform.googleapis.com",
    "oauth2.googleapis.com",
    "bedrock-runtime.eu-west-1.amazonaws.com",
]
_SETUP = f"""
ip link set lo up && ip addr add {INTERNET}/32 dev lo &&
mount --bind "$1/hosts" /etc/hosts && mount --bind "$1/resolv.conf" /etc/resolv.conf &&
echo ready && exec cat
"""


class Island:
    """Its commands get an empty environment, a scratch HOME and no privileges."""

    def __init__(self, folder, holder, stack):
        self.folder, self._stack = folder, stack
        self._enter = ["nsenter", "-t", str(holder.pid), "-U", "-n", "-m", "--preserve-credentials"]
        self.pem, self.ca, self._log = (folder / name for name in ("host.pem", "ca.pem", "log"))
        authority = trustme.CA()
        authority.issue_cert(*HOSTS, INTERNET).private_key_and_cert_chain_pem.write_to_path(
            self.pem
        )
        authority.cert_pem.write_to_path(self.ca)
        self._log.touch()

    def start(self, *argv, port):
        """A server, once it listens."""
        server = subprocess.Popen(
            [*self._enter, *map(str, argv)], env=self._env(PYTHONPATH=ROOT / "tests")
        )
        self._stack.callback(server.wait)
        self._stack.callback(server.kill)
        listening = f":{port:04X} 00000000:0000 0A"
        eventually(lambda: listening in open(f"/proc/{self._enter[2]}/net/tcp").read(), 60)  # noqa: SIM115
        return server

    def start_internet(self):
        return self.start(sys.executable, "-m", "support.internet", self.pem, self._log, port=443)

    def reached(self):
        """What the internet has been asked since the last call."""
        lines = self._log.read_text().splitlines()
        self._log.write_text("")
        return list(map(json.loads, lines))

    def run(self, *argv, cwd=None, **variables):
        unprivileged = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
        return subprocess.run(
            [*self._enter, f"--wdns={cwd or self.folder}", *unprivileged, *map(str, argv)],
            env=self._env(**variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=150,
        )

    def record(self, *arguments, **variables):
        return self.run(RETAPE, "record", *arguments, SSL_CERT_FILE=self.ca, **variables)

    def replay(self, *arguments, **variables):
        return self.run(RETAPE, "replay", *arguments, **variables)

    def _env(self, **variables):
        own = {"HOME": self.folder, "AWS_EC2_METADATA_DISABLED": "true", **variables}
        own["NODE_PATH"] = os.environ.get("NODE_PATH", "")
        return clean_env(**{name: str(value) for name, value in own.items()})


@contextmanager
def island_in(folder):
    (folder / "hosts").write_text(f"127.0.0.1 localhost\n{INTERNET} {' '.join(HOSTS)}\n")
    (folder / "resolv.conf").write_text(f"nameserver {INTERNET}\noptions timeout:1 attempts:1\n")
    argv = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-c", _SETUP, "-", folder]
    with ExitStack() as stack:
        try:
            pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
            holder = stack.enter_context(subprocess.Popen(argv, **pipes))
        except FileNotFoundError:
            holder = None
        if not (holder and holder.stdout.readline()):
            pytest.skip("cannot make a network namespace: needs unshare, ip and user namespaces")
        yield Island(folder, holder, stack)


def server_tls(pem):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    return tls
