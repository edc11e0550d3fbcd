"""A loopback server that speaks TLS, as AWS does and the emulators don't."""

import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

from botocore.httpsession import DEFAULT_CA_BUNDLE
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from toolstash.local.loopback import LoopbackServer


class TlsServer(LoopbackServer):
    """Its certificate is for `localhost`. `ca_bundle` is a file of botocore's whole bundle, and that."""

    def __init__(self, answer, folder):
        super().__init__(answer)
        self.url = self.url.replace("http://127.0.0.1", "https://localhost")
        self.connections = 0
        key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
        name = x509.Name.from_rfc4514_string("CN=localhost")
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
            .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
            .sign(key, hashes.SHA256())
            .public_bytes(Encoding.PEM)
        )
        self.ca_bundle, identity = Path(folder, "bundle.pem"), Path(folder, "localhost.pem")
        self.ca_bundle.write_bytes(Path(DEFAULT_CA_BUNDLE).read_bytes() + b"\n" + certificate)
        identity.write_bytes(
            certificate + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        )
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(identity)

    def get_request(self):
        connection, address = super().get_request()
        self.connections += 1
        # The handshake is left to the connection's own thread.
        return self._context.wrap_socket(connection, server_side=True, do_handshake_on_connect=False), address

    def handle_error(self, request, client_address):
        """A caller may refuse the certificate, or leave without a goodbye."""
