"""What a tenant can do with ordinary permissions in its own namespace."""

from specstatus.errors import ApiError
from tests.e2e.support.webhook import refusing

ETCD_LIMIT = 1_572_864
# The schema takes it for an integer, and the server stores it as it is.
UNREADABLE = {"resources": {"limits": {"memory": 3000000000.0000005}}}


def create_forged_deployment(space, name):
    space.create_stranger(name, labels={"app.kubernetes.io/managed-by": "foo-operator"})
    entry = {
        "manager": "foo-operator",
        "operation": "Apply",
        "apiVersion": "apps/v1",
        "fieldsType": "FieldsV1",
        "fieldsV1": {
            # Without a label, the operator would ignore the entry as the remains of a restore.
            "f:metadata": {"f:labels": {"f:app.kubernetes.io/managed-by": {}}},
            "f:spec": {"f:replicas": {"f:x": {}}},
        },
    }
    space.api.merge(space.child_path(name), {"metadata": {"managedFields": [entry]}})


def create_oversized_foo(space, name):
    """As large as etcd takes, so that no status fits beside it."""
    space.create(name, replicas=0)
    fits, too_much = ETCD_LIMIT - 3000, ETCD_LIMIT
    while too_much - fits > 40:
        size = (fits + too_much) // 2
        try:
            space.write_status(name, hello="x" * size)
            fits = size
        except ApiError as error:
            if "too large" not in error.message:
                raise
            too_much = size


class HostileTenant:
    """A namespace with all of the above, and a webhook whose mood changes."""

    def __init__(self, space, start_webhook):
        self.space = space
        create_forged_deployment(space, "forged")
        create_oversized_foo(space, "huge")
        space.create("unreadable", **UNREADABLE)
        self.webhook = start_webhook(space, None, ["deployments", "foos/status"], timeoutSeconds=3)
        self.webhook.answer = self.webhook.hang
        for number in range(20):
            space.create(f"foo-{number}", replicas=0)

    def move(self, random):
        answers = [
            self.webhook.hang,
            refusing(429, retryAfterSeconds=3600),
            refusing(500),
            refusing(401),
        ]
        self.webhook.answer = random.choice(answers)
        return "a hostile tenant's move"
