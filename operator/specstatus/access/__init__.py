"""Where the API server is and who we are to it, read as kubectl reads it."""

from specstatus.access.credentials import Credentials, CredentialsError, load_credentials

__all__ = ["Credentials", "CredentialsError", "load_credentials"]
