"""Whom we trust, and the certificate that we show."""

import base64
import ssl
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

Pem = Path | bytes


@dataclass(frozen=True, repr=False)
class Tls:
    authority: Pem | None = None
    insecure: bool = False
    certificate: tuple[Pem, Pem] | None = None  # and its key

    def context(self) -> ssl.SSLContext:
        """A new context. Files are read again, since they are rotated."""
        try:
            trusted = self.authority and read_pem(self.authority).decode("ascii", "ignore")
            context = ssl.create_default_context(cadata=trusted or None)
        except ssl.SSLError as error:
            raise ssl.SSLError(0, "certificate-authority is not a PEM certificate") from error
        # Python 3.13 turns this on, and it refuses the authorities of many older clusters.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts an intermediate too.
        if self.insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if self.certificate:
            with ExitStack() as cleanup:
                certificate, key = (_as_file(pem, cleanup) for pem in self.certificate)
                try:
                    # With no password at all, OpenSSL would ask for one.
                    context.load_cert_chain(certificate, key, password="")
                except ssl.SSLError as error:
                    problem = "the client certificate and key are not an unencrypted PEM pair"
                    raise ssl.SSLError(0, problem) from error
        return context


def file_or_data(setting: str, file: str, data: str) -> Pem | None:
    if file and data:
        raise ValueError(f"{setting} and {setting}-data are both set")
    if file:
        if not Path(file).read_bytes():
            raise ValueError(f"{setting} {file} is empty")
        return Path(file)
    try:
        return base64.b64decode("".join(data.split()), validate=True) or None
    except ValueError as error:
        raise ValueError(f"{setting}-data is not base64") from error


def read_pem(pem: Pem) -> bytes:
    return pem.read_bytes() if isinstance(pem, Path) else pem


def _as_file(pem: Pem, cleanup: ExitStack) -> Path:
    """The ssl module takes a key only from a file."""
    if isinstance(pem, Path):
        return pem
    path = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "pem"
    path.write_bytes(pem)
    return path
