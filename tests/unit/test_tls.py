"""From Python 3.13, ssl refuses by default some certificates that kubectl accepts."""

import ssl
from contextlib import suppress

from specstatus.access.tls import Tls
from tests.e2e.support.certificates import without_key_identifiers


def test_a_server_whose_certificates_have_no_key_identifiers_is_trusted(tmp_path):
    authority, certificate = without_key_identifiers(tmp_path)
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server_context.load_cert_chain(certificate)

    to_server, to_client = ssl.MemoryBIO(), ssl.MemoryBIO()
    server = server_context.wrap_bio(to_server, to_client, server_side=True)
    client = Tls(authority).context().wrap_bio(to_client, to_server, server_hostname="localhost")
    for side in (client, server, client):
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    assert client.getpeercert()["subjectAltName"] == (("DNS", "localhost"),)
