"""What a refusal by the server means: whose fault it is, and what to do about it."""

import re

from specstatus.errors import ApiError
from specstatus.resources import Kind

_DENIED = re.compile(
    r'User "(?P<user>.*?)" cannot (?P<verb>\w+) resource "(?P<resource>.*?)"'
    r' in API group "(?P<group>.*?)"(?: in the namespace "(?P<namespace>.*?)")?'
)
# Kubernetes 1.30 gives no reason when it does not let an apply create.
_DENIED_SILENTLY = re.compile(r'(?P<resource>[\w.-]+) "[^"]*" is forbidden: ?')
_ADMISSION = re.compile(
    r"(admission|failed calling) webhook \"|(Validating|Mutating)AdmissionPolicy"
)
# The server answers these with 500, though no retry can help.
_HOPELESS = re.compile(
    r"failed to (create typed|convert new object|create manager for existing|prune fields)"
    r"|request is too large|message larger than max"
)


def is_from_admission(error: ApiError) -> bool:
    """A webhook picks its own code and words, so neither says anything about the server."""
    return _ADMISSION.search(error.message) is not None


def is_transient(error: ApiError) -> bool:
    return error.transient and not _HOPELESS.search(error.message)


def is_server_wide(error: ApiError) -> bool:
    """Whether any other object would meet it too. A 504 is mostly a slow webhook."""
    return is_transient(error) and error.code != 504 and not is_from_admission(error)


def is_owner_kind_unknown(error: ApiError) -> bool:
    """The OwnerReferencesPermissionEnforcement plugin looks for new kinds only every 30 s."""
    is_the_servers = error.code == 403 and not is_from_admission(error)
    return is_the_servers and "because cannot find RESTMapping" in error.message


def missing_permission(error: ApiError) -> str | None:
    """Advice if RBAC refused the request; None if it was admission, a quota or anything else."""
    if error.code == 403 and (silent := _DENIED_SILENTLY.fullmatch(error.message)):
        return _grant("create", silent["resource"], "the operator")
    denied = _DENIED.search(error.message) if error.code == 403 else None
    if not denied or is_from_admission(error):
        return None
    plural, slash, subresource = denied["resource"].partition("/")
    resource = ".".join(filter(None, (plural, denied["group"]))) + slash + subresource
    where = f"in namespace {denied['namespace']}" if denied["namespace"] else "cluster-wide"
    return _grant(denied["verb"], f"{resource} {where}", denied["user"])


def missing_owner_permission(error: ApiError, parent: Kind, child: Kind) -> str | None:
    """Those that the OwnerReferencesPermissionEnforcement plugin asks for."""
    if error.code != 403 or is_from_admission(error):
        return None
    if "cannot set blockOwnerDeletion if" in error.message:
        return _grant("update", f"{parent.qualified}/finalizers", "the operator")
    if "cannot set an ownerRef on a resource you can't delete" in error.message:
        return _grant("delete", child.qualified, "the operator")
    return None


def advise(error: ApiError) -> str:
    if error.code == 0:
        return f"{error.message}. Check the kubeconfig and that the cluster is up."
    if error.code == 401 and not is_from_admission(error):
        return "The API server rejects our credentials. Renew the token, certificate or login."
    return missing_permission(error) or f"The API server answers {error.code}: {error.message}"


def _grant(verb: str, resource: str, user: str) -> str:
    return f"Missing permission: {verb} {resource}. Grant it to {user} in a Role or ClusterRole."
