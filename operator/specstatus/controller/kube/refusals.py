"""Turns the server's refusals into lines that say what to do."""

import re

from specstatus.errors import ApiError
from specstatus.resources import Kind

_DENIED = re.compile(
    r'User "(?P<user>.*?)" cannot (?P<verb>\w+) resource "(?P<resource>.*?)"'
    r' in API group "(?P<group>.*?)"(?: in the namespace "(?P<namespace>.*?)")?'
)


def missing_right(error: ApiError) -> str | None:
    """Advice if RBAC refused the request; None if it was admission, a quota or anything else."""
    denied = _DENIED.search(error.message) if error.code == 403 else None
    if not denied:
        return None
    plural, slash, subresource = denied["resource"].partition("/")
    resource = ".".join(filter(None, (plural, denied["group"]))) + slash + subresource
    where = f"in namespace {denied['namespace']}" if denied["namespace"] else "cluster-wide"
    return _grant(denied["verb"], f"{resource} {where}", denied["user"])


def missing_owner_right(error: ApiError, parent: Kind, child: Kind) -> str | None:
    """The rights that the OwnerReferencesPermissionEnforcement plugin asks for."""
    if "cannot set blockOwnerDeletion if" in error.message:
        return _grant("update", f"{parent.qualified}/finalizers", "the operator")
    if "cannot set an ownerRef on a resource you can't delete" in error.message:
        return _grant("delete", child.qualified, "the operator")
    return None


def advise(error: ApiError) -> str:
    if error.code == 0:
        return f"{error.message}. Check the kubeconfig and that the cluster is up."
    if error.code == 401:
        return "The API server rejects our credentials. Renew the token, certificate or login."
    return missing_right(error) or f"The API server answers {error.code}: {error.message}"


def _grant(verb: str, resource: str, user: str) -> str:
    return f"Missing right: {verb} {resource}. Grant it to {user} in a Role or ClusterRole."
