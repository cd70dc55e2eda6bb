# All that foo.py needs. It may write a Foo's status, and nothing else of a Foo.
apiVersion: v1
kind: ServiceAccount
metadata: {name: plain-kopf-foo, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: plain-kopf-foo}
rules:
  - {apiGroups: [try.com], resources: [foos], verbs: [get, list, watch]}
  - {apiGroups: [try.com], resources: [foos/status], verbs: [patch]}
  # The server asks for this before it accepts an owner reference with blockOwnerDeletion.
  - {apiGroups: [try.com], resources: [foos/finalizers], verbs: [update]}
  # It asks for `delete` before it lets an apply set an owner reference.
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: plain-kopf-foo}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plain-kopf-foo}
subjects:
  - {kind: ServiceAccount, name: plain-kopf-foo, namespace: default}
