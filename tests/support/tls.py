"""An HTTPS door to the proxy, with a certificate authority that lasts one test."""

import hashlib
import ipaddress
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.proxy.front import Proxy
from tests.support.wire import Listener

# Reserved for tests, so it resolves nowhere: a client reaches it only through a ForwardProxy's `routes`.
REMOTE_HOST = "storage.test"


HOSTS = "127.0.0.1", "localhost", REMOTE_HOST


class Authority:
    """A new authority, and a server's `context` with its certificate for `hosts`.

    `ca_file` and `ca_dir` hold the authority, for SSL_CERT_FILE and its kin and for SSL_CERT_DIR.
    """

    def __init__(self, directory: Path, hosts=HOSTS):
        ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
        ca_name = _name("tffs test authority")
        usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        authority = (
            _certificate(ca_name, ca_name, ca_key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(usage, critical=True)
            .sign(ca_key, hashes.SHA256())
        )
        leaf = (
            _certificate(_name("tffs test server"), ca_name, key)
            .add_extension(x509.SubjectAlternativeName(map(_alternative_name, hosts)), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False)
            .sign(ca_key, hashes.SHA256())
        )

        pem = serialization.Encoding.PEM
        ca_path, chain = directory / "authorities" / f"{_openssl_hash(ca_name)}.0", directory / "server.pem"
        ca_path.parent.mkdir(parents=True)
        ca_path.write_bytes(authority.public_bytes(pem))
        secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        chain.write_bytes(secret + leaf.public_bytes(pem))
        self.ca_file, self.ca_dir = str(ca_path), str(ca_path.parent)

        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(chain)


class TlsFront(Listener):
    """Serves `proxy`, with its log, rules and faults, under an authority of its own."""

    def __init__(self, proxy: Proxy, directory: Path, hosts=HOSTS):
        authority = Authority(directory, hosts)
        self.ca_file, self.ca_dir = authority.ca_file, authority.ca_dir
        super().__init__(proxy.handle, tls=authority.context)


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])


def _openssl_hash(name: x509.Name) -> str:
    """Give the file name that OpenSSL looks for in a directory. It holds for short names in lower case."""
    return hashlib.sha1(name.public_bytes()[2:], usedforsecurity=False).digest()[3::-1].hex()


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _certificate(subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )
