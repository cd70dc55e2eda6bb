"""Certificates like those of many older clusters, which Python refuses by default from 3.13."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


def without_key_identifiers(folder):
    """Writes an authority, and a certificate for localhost with its key. Returns their paths."""
    authority_key, server_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    is_authority = x509.BasicConstraints(ca=True, path_length=None)
    names = x509.SubjectAlternativeName([x509.DNSName("localhost")])
    authority, server = folder / "authority.pem", folder / "server.pem"
    authority.write_bytes(_certificate("authority", authority_key, authority_key, is_authority))
    server.write_bytes(
        _certificate("server", server_key, authority_key, names)
        + server_key.private_bytes(
            PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
    )
    return authority, server


def _certificate(name, key, authority_key, extension):
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string("CN=authority"),
        subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=1),
    )
    builder = builder.add_extension(extension, critical=True)
    return builder.sign(authority_key, hashes.SHA256()).public_bytes(PEM)
