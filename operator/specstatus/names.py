"""What Kubernetes accepts as a name, and which groups are its own."""

import re

# Each pattern must match the whole text.
DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
DNS_NAME = rf"{DNS_LABEL}(?:\.{DNS_LABEL})*"
LABEL_VALUE = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
# As metav1.Condition has it, since it also goes into CRDs.
CONDITION_TYPE = (
    r"([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?"
    r"(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])"
)
MAX_CONDITION_TYPE_LENGTH = 316

# Any other group that has a dot is a CRD's. The name does not tell: sparkoperator.k8s.io is one.
# A test holds this list to the API server and to the `kubernetes` package, which has alpha groups.
_BUILT_IN_GROUPS = {
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "lifecycle.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
}


def is_custom_group(group: str) -> bool:
    return "." in group and group not in _BUILT_IN_GROUPS


def is_condition_type(text: str) -> bool:
    return len(text) <= MAX_CONDITION_TYPE_LENGTH and bool(re.fullmatch(CONDITION_TYPE, text))
