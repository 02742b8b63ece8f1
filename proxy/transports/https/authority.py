"""The user's own certificate authority, and the bundle that makes a command trust it."""

import os
import re
import ssl
import tempfile
from collections.abc import Generator, Iterable, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from ipaddress import ip_address
from pathlib import Path

import certifi
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from filelock import FileLock

from ....errors import RetapeError
from ...network import EXTRA_CA_VARIABLES

CA_VARIABLES = ("SSL_CERT_FILE", *EXTRA_CA_VARIABLES)

Key = ec.EllipticCurvePrivateKey

_CA_LIFE = timedelta(days=3650)
# Apple's verifier refuses a server's certificate that lasts over 825 days.
_HOST_LIFE = timedelta(days=365)
_CLOCK_SKEW = timedelta(days=2)
_PEM = serialization.Encoding.PEM
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)


class Authority:
    """A local CA that issues a certificate for each intercepted host."""

    def __init__(self, folder: Path, environ: Mapping[str, str]) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Runs that start together must settle on one key.
        with FileLock(folder / "ca.lock"):
            self._key, self._certificate = _load(folder / "ca.key") or _create(folder / "ca.key")
        certificates = dict.fromkeys([self._certificate.public_bytes(_PEM), *_roots(environ)])
        bundle = b"".join(certificates)
        # Named by content, since runs that trust different roots share the folder.
        self.bundle = folder / f"bundle-{sha256(bundle).hexdigest()[:12]}.pem"
        _write_private(self.bundle, bundle)

    def issue(self, host: str) -> tuple[Key, x509.Certificate]:
        key = ec.generate_private_key(ec.SECP256R1())
        try:
            name = x509.IPAddress(ip_address(host))
        except ValueError:
            name = x509.DNSName(host)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return key, (
            _draft("retape", key, _HOST_LIFE)
            .issuer_name(self._certificate.subject)
            .add_extension(x509.SubjectAlternativeName([name]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(issuer, critical=False)
            .sign(self._key, hashes.SHA256())
        )


@contextmanager
def users_authority(environ: Mapping[str, str]) -> Generator[Authority]:
    """From the user's data folder. Where that cannot be written, one for this run alone."""
    kept = None
    with suppress(OSError):
        kept = Authority(folder, environ) if (folder := _data_folder(environ)) else None
    if kept:
        yield kept
        return
    with tempfile.TemporaryDirectory(prefix="retape-ca-") as temporary:
        yield Authority(Path(temporary), environ)


def _data_folder(environ: Mapping[str, str]) -> Path | None:
    choices = Path(environ.get("XDG_DATA_HOME", "")), Path(environ.get("HOME", ""), ".local/share")
    return next((choice / "retape" for choice in choices if choice.is_absolute()), None)


def _load(path: Path) -> tuple[Key, x509.Certificate] | None:
    """None if there is none, or it would run out before a certificate that it signs."""
    if not path.exists():
        return None
    remedy = "Delete it, and retape makes a new one."
    pem, status = path.read_bytes(), path.stat()
    if status.st_mode & 0o077 or status.st_uid != os.geteuid():
        raise RetapeError(f"{path} holds the key of retape's CA, and is not yours alone. {remedy}")
    try:
        key = serialization.load_pem_private_key(pem, None)
        certificate = x509.load_pem_x509_certificate(pem)
    except (ValueError, TypeError):
        key = certificate = None
    if not (certificate and isinstance(key, Key) and key.public_key() == certificate.public_key()):
        raise RetapeError(f"{path} should hold retape's CA, and is damaged. {remedy}")
    lasts = certificate.not_valid_after_utc > datetime.now(UTC) + _HOST_LIFE
    return (key, certificate) if lasts else None


def _create(path: Path) -> tuple[Key, x509.Certificate]:
    key = ec.generate_private_key(ec.SECP256R1())
    # Verifiers find an issuer by name, and one bundle may hold two of these.
    name = f"retape CA {os.urandom(4).hex()}"
    certificate = (
        _draft(name, key, _CA_LIFE)
        .issuer_name(_name(name))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_SIGNS_CERTIFICATES, critical=True)
        .sign(key, hashes.SHA256())
    )
    secret = key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    _write_private(path, secret + certificate.public_bytes(_PEM))
    return key, certificate


def _draft(name: str, key: Key, life: timedelta) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(_name(name))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + life)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _write_private(path: Path, content: bytes) -> None:
    """Whole or not at all, and with mode 0600 from the first byte."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content)
    os.replace(file.name, path)


def _roots(environ: Mapping[str, str]) -> Iterable[bytes]:
    """What the command would trust without retape, which tunnelled hosts still need."""
    files = [environ.get(variable) for variable in CA_VARIABLES]
    if not environ.get("SSL_CERT_FILE"):
        files += [ssl.get_default_verify_paths().cafile, certifi.where()]
    for folder in filter(None, environ.get("SSL_CERT_DIR", "").split(os.pathsep)):
        files += sorted(map(str, Path(folder).glob("*")))
    for file in dict.fromkeys(filter(None, files)):
        # A variable that names nothing gave the command no roots either.
        with suppress(OSError):
            for found in _CERTIFICATE.findall(Path(file).read_bytes()):
                yield found.replace(b"\r", b"") + b"\n"
