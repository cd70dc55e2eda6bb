"""What a refusal by the server means: whose fault it is, and what to do about it."""

import re

from specstatus.conditions import State, reconciling, stalled
from specstatus.controller.outcome import Outcome
from specstatus.controller.settings import Timing
from specstatus.errors import ApiError, is_from_admission
from specstatus.resources import Kind

_DENIED = re.compile(
    r'User "(?P<user>.*?)" cannot (?P<verb>\w+) resource "(?P<resource>.*?)"'
    r' in API group "(?P<group>.*?)"(?: in the namespace "(?P<namespace>.*?)")?'
)
# Kubernetes 1.30 gives no reason when it does not let an apply create.
_DENIED_SILENTLY = re.compile(r'(?P<resource>[\w.-]+) "[^"]*" is forbidden: ?')
# The server answers these with 500, though no retry can help.
_PERMANENT_DESPITE_500 = re.compile(
    r"failed to (create typed|convert new object|create manager for existing|prune fields)"
    r"|request is too large|message larger than max"
)
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_INVALID_VALUE = re.compile(rf"Invalid value: (?:{_QUOTED}|.*[]}}]): ", re.DOTALL)
_LONGEST_VALUE = 300


def without_long_values(error: ApiError) -> ApiError:
    """The server quotes an invalid value whole, even a pod template, and only then says why."""
    message = error.message
    for cause in error.causes:
        if (value := _INVALID_VALUE.match(cause)) and len(value[0]) > _LONGEST_VALUE:
            message = message.replace(value[0], "")
    return ApiError(error.code, message, error.fields)


def unknown_fields(error: ApiError) -> str:
    """The fields that a strict write named and the schema lacks, as in "status.a, status.b"."""
    found = re.findall(
        r'unknown field "(.*?)"', error.message.partition("strict decoding error")[2]
    )
    return "" if is_from_admission(error) else ", ".join(found)


def is_transient(error: ApiError) -> bool:
    return error.transient and not _PERMANENT_DESPITE_500.search(error.message)


def is_server_wide(error: ApiError) -> bool:
    """Whether any other object would meet it too. A 504 is mostly a slow webhook."""
    return is_transient(error) and error.code != 504 and not is_from_admission(error)


def is_kind_being_removed(error: ApiError) -> bool:
    """Its CRD is being deleted, or has just gone. Its watch will tell us in a moment."""
    is_gone = error.code == 404 and "404 page not found" in error.message
    is_going = "while custom resource definition is terminating" in error.message
    return (is_gone or is_going) and not is_from_admission(error)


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
    if not denied["namespace"]:
        return _grant(denied["verb"], f"{resource} cluster-wide", denied["user"])
    return (
        _grant(denied["verb"], f"{resource} in namespace {denied['namespace']}", denied["user"])
        + " If the namespace is being deleted, it takes no new Role: use a ClusterRoleBinding."
    )


def missing_owner_permission(error: ApiError, parent: Kind, child: Kind) -> str | None:
    """Those that the OwnerReferencesPermissionEnforcement plugin asks for."""
    if error.code != 403 or is_from_admission(error):
        return None
    if "cannot set blockOwnerDeletion if" in error.message:
        return _grant("update", f"{parent.qualified}/finalizers", "the operator")
    if "cannot set an ownerRef on a resource you can't delete" in error.message:
        return _grant("delete", child.qualified, "the operator")
    return None


def refusal(
    error: ApiError, timing: Timing, reason: str, problem: str | None = None
) -> tuple[State, Outcome]:
    """How to report a failed request. `reason` is for one that the server will always refuse."""
    if is_owner_kind_unknown(error):
        return reconciling("WaitingForKind", error.message), Outcome(back_off_to=timing.soon)
    if is_kind_being_removed(error):
        message = "The CRD of a kind that this object needs is being deleted."
        return reconciling("WaitingForKind", message), Outcome(back_off_to=timing.soon)
    problem = problem or missing_permission(error)
    fault = Outcome(back_off_to=timing.retry, faulted=True, problem=problem)
    if is_transient(error) or error.code in (409, 410):  # A conflict, or a list that took too long.
        return reconciling("Retrying", error.message, failure=True), fault
    if problem:
        return stalled("Forbidden", error.message), fault
    waiting = Outcome(back_off_to=timing.recheck)
    if "because it is being terminated" in error.message:
        return reconciling("Deleting", error.message), waiting
    return stalled(
        "QuotaExceeded" if "exceeded quota" in error.message else reason, error.message
    ), waiting


def advise(error: ApiError) -> str:
    if error.code == 0:
        return f"{error.message}. Check the kubeconfig and that the cluster is up."
    if error.code == 401 and not is_from_admission(error):
        return "The API server rejects our credentials. Renew the token, certificate or login."
    return missing_permission(error) or f"The API server answers {error.code}: {error.message}"


def _grant(verb: str, resource: str, user: str) -> str:
    return f"Missing permission: {verb} {resource}. Grant it to {user} in a Role or ClusterRole."
