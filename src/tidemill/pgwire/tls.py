"""The endpoint's certificate: the operator's, or one that it makes for itself."""

import os
import socket
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

lazy from cryptography import x509
lazy from cryptography.hazmat.primitives import hashes
lazy from cryptography.hazmat.primitives.asymmetric import ec
lazy from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tidemill.core.errors import BadInput
from tidemill.home import Home

CERTIFICATE, KEY = "TIDEMILL_SQL_CERT", "TIDEMILL_SQL_KEY"
LIFE = timedelta(days=3650)


def tls_context(home: Home, host: str) -> ssl.SSLContext:
    certificate, key = os.environ.get(CERTIFICATE), os.environ.get(KEY) or None
    if key and not certificate:
        raise BadInput(f"{KEY} is set, so set {CERTIFICATE} as well.")
    if not certificate:
        certificate, key = str(home.state / "sql.crt"), str(home.state / "sql.key")
        if not (Path(certificate).exists() and Path(key).exists()):
            _make(Path(certificate), Path(key), host)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["postgresql"])
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise BadInput(
            f"Cannot use the certificate {certificate}: {error.strerror}. "
            f"{CERTIFICATE} and {KEY} name PEM files, the key without a password."
        ) from None
    return context


def _make(certificate: Path, key: Path, host: str) -> None:
    def named(name: str) -> x509.GeneralName:
        try:
            return x509.IPAddress(ip_address(name))
        except ValueError:
            return x509.DNSName(name.encode("idna").decode())

    public = urlsplit(os.environ.get("TIDEMILL_URL", "")).hostname
    hosts = dict.fromkeys(filter(None, [public, host, socket.gethostname(), "localhost", "127.0.0.1", "::1"]))
    private, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Tidemill")])
    made = (
        x509.CertificateBuilder(subject, subject, private.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + LIFE)
        .add_extension(x509.SubjectAlternativeName(list(map(named, hosts))), critical=False)
        .sign(private, hashes.SHA256())
    )
    certificate.unlink(missing_ok=True)
    key.touch(mode=0o600)
    key.write_bytes(private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    certificate.write_bytes(made.public_bytes(Encoding.PEM))
