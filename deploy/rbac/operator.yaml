# The operator reads Foos and writes only their status. People get the reverse: see people.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: foo-operator
rules:
  - apiGroups: [try.com]
    resources: [foos]
    verbs: [list, watch]
  - apiGroups: [try.com]
    resources: [foos/status]
    verbs: [patch]
  # No request goes here. The server asks for this before it accepts blockOwnerDeletion,
  # which makes a foreground delete wait for the Deployment.
  - apiGroups: [try.com]
    resources: [foos/finalizers]
    verbs: [update]
  # The server asks for `delete` before it lets us adopt a Deployment. The only one that we ever
  # delete is a deleted Foo's, which the garbage collector has missed and whose name is needed.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  # Only while pods are refused: a Deployment keeps its first error, and its newest ReplicaSet has
  # the latest.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: foo-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: foo-operator
subjects:
  - kind: ServiceAccount
    name: foo-operator
    namespace: foo-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: foo-operator-election
  namespace: foo-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: foo-operator-election
  namespace: foo-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: foo-operator-election
subjects:
  - kind: ServiceAccount
    name: foo-operator
    namespace: foo-system
