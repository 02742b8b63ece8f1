"""The keys and certificates of retape's CA. It is slow to import, and most launches need none."""

import os
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

Key = ec.EllipticCurvePrivateKey

_CA_LIFE = timedelta(days=3650)
# Apple's verifier refuses a server's certificate that lasts over 825 days.
_HOST_LIFE = timedelta(days=365)
_CLOCK_SKEW = timedelta(days=2)
_PEM = serialization.Encoding.PEM
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)


class Signer:
    """A CA's key with its certificate."""

    def __init__(self, key: Key, certificate: x509.Certificate) -> None:
        self._key, self._certificate = key, certificate
        self.secret = as_pem(key, certificate)
        self.public = certificate.public_bytes(_PEM)

    @property
    def lasts(self) -> bool:
        """Whether it outlasts a certificate that it signs now."""
        return self._certificate.not_valid_after_utc > datetime.now(UTC) + _HOST_LIFE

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


def as_pem(key: Key, certificate: x509.Certificate) -> bytes:
    plain = serialization.NoEncryption()
    secret = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, plain)
    return secret + certificate.public_bytes(_PEM)


def load_signer(pem: bytes) -> Signer | None:
    """None if it is damaged."""
    try:
        key = serialization.load_pem_private_key(pem, None)
        certificate = x509.load_pem_x509_certificate(pem)
    except (ValueError, TypeError):
        return None
    belong = isinstance(key, Key) and key.public_key() == certificate.public_key()
    return Signer(key, certificate) if isinstance(key, Key) and belong else None


def new_signer() -> Signer:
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
    return Signer(key, certificate)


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
