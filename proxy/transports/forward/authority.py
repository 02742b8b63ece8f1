"""The user's own certificate authority, and the bundle that makes a command trust it."""

import os
import ssl
import tempfile
import time
from collections.abc import Generator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from ....errors import RetapeError
from ...hosts import HostPort
from ...network import Network, certificates_in

if TYPE_CHECKING:
    from .certificates import Signer

# A bundle is made anew this often, which is when the CA's own life is checked.
_BUNDLE_SECONDS = 30 * 24 * 3600
_REMEDY = "Delete it, and retape makes a new one."


class Authority:
    """A local CA that issues a certificate for each intercepted host."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder, self._key_file = folder, folder / "ca.key"
        self.server_tls = lru_cache(maxsize=256)(self._new_server_tls)
        # A process keeps to the key that it first found, whatever becomes of the file.
        self._secret = self._read_key() or self.signer.secret

    def bundle(self, environ: Mapping[str, str]) -> Path:
        """Its certificate, and what the command would trust without it, which live hosts need."""
        roots = Network(environ).roots()
        if not (path := self._bundle_path(roots)).exists():
            certificates = dict.fromkeys([self.signer.public, *certificates_in(roots)])
            write_private(path := self._bundle_path(roots), b"".join(certificates))
            self._remove_old_bundles()
        return path

    @cached_property
    def signer(self) -> "Signer":
        from filelock import FileLock

        from .certificates import load_signer, new_signer

        # Runs that start together must settle on one key.
        with FileLock(self.folder / "ca.lock"):
            secret = vars(self).get("_secret") or self._read_key()
            signer = load_signer(secret) if secret is not None else None
            if secret is not None and not signer:
                raise RetapeError(
                    f"{self._key_file} should hold retape's CA, and is damaged. {_REMEDY}"
                )
            if not (signer and signer.lasts):
                signer = new_signer()
                write_private(self._key_file, signer.secret)
        self._secret = signer.secret
        return signer

    def _read_key(self) -> bytes | None:
        if not self._key_file.exists():
            return None
        status = self._key_file.stat()
        if status.st_mode & 0o077 or status.st_uid != os.geteuid():
            raise RetapeError(
                f"{self._key_file} holds the key of retape's CA, and is not yours alone. {_REMEDY}"
            )
        return self._key_file.read_bytes()

    def _bundle_path(self, roots: object) -> Path:
        """Named by all that it is made from, so that a launch finds it without reading any."""
        sources = ascii([self._secret, roots, time.time() // _BUNDLE_SECONDS])
        return self.folder / f"bundle-{sha256(sources.encode()).hexdigest()[:12]}.pem"

    def _remove_old_bundles(self) -> None:
        for bundle in self.folder.glob("bundle-*.pem"):
            with suppress(OSError):
                if bundle.stat().st_mtime < time.time() - 12 * _BUNDLE_SECONDS:
                    bundle.unlink()

    def _new_server_tls(self, host: str) -> ssl.SSLContext:
        from .certificates import as_pem

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        # `ssl` takes a key only from a file.
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(as_pem(*self.signer.issue(host)))
            context.load_cert_chain(file.name)
        return context


@contextmanager
def users_authority(environ: Mapping[str, str]) -> Generator[Authority]:
    """From the user's data folder. Where that cannot be written, one for this run alone."""
    kept = None
    with suppress(OSError):
        if folder := _data_folder(environ):
            kept = Authority(folder)
    if kept and os.access(kept.folder, os.W_OK):
        yield kept
        return
    with tempfile.TemporaryDirectory(prefix="retape-ca-") as temporary:
        yield Authority(Path(temporary))


def distrust(target: HostPort) -> str:
    return (
        f"a client broke off TLS with {target}, so it may not trust retape's CA. Have it load the "
        f"file that $SSL_CERT_FILE names, or pass --live {target}"
    )


def write_private(path: Path, content: bytes) -> None:
    """Whole or not at all, and with mode 0600 from the first byte."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content)
    os.replace(file.name, path)


def _data_folder(environ: Mapping[str, str]) -> Path | None:
    choices = Path(environ.get("XDG_DATA_HOME", "")), Path(environ.get("HOME", ""), ".local/share")
    return next((choice / "retape" for choice in choices if choice.is_absolute()), None)
