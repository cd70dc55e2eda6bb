"""What a tenant can do with ordinary permissions in its own namespace."""

from specstatus.errors import ApiError

# The schema takes it for an integer, and the server stores it as it is.
UNREADABLE = {"resources": {"limits": {"memory": 3000000000.0000005}}}


def create_forged_deployment(space, name):
    space.create_stranger(name, labels={"app.kubernetes.io/managed-by": "foo-operator"})
    entry = {
        "manager": "foo-operator",
        "operation": "Apply",
        "apiVersion": "apps/v1",
        "fieldsType": "FieldsV1",
        "fieldsV1": {"f:spec": {"f:replicas": {"f:x": {}}}},
    }
    space.api.merge(space.child_path(name), {"metadata": {"managedFields": [entry]}})


def create_oversized_foo(space, name):
    """As large as etcd takes, so that no status fits beside it."""
    escaped = "\x01" * 4096  # Six bytes each in JSON.
    fits, too_much = 0, 64_000
    path = space.foo_path(name)
    space.create(name, replicas=0, command=[escaped] * 63)
    while too_much - fits > 20:
        size = (fits + too_much) // 2
        try:
            space.api.merge(path, {"metadata": {"annotations": {"padding": "x" * size}}})
            fits = size
        except ApiError as error:
            if "too large" not in error.message:
                raise
            too_much = size
