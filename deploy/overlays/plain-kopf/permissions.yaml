# All that handlers.py needs. It may write a Foo's status, and nothing else of a Foo.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: foo-operator
rules:
  - apiGroups: [try.com]
    resources: [foos]
    verbs: [get, list, watch]
  - apiGroups: [try.com]
    resources: [foos/status]
    verbs: [patch]
  # No request goes here. The server asks for this before it accepts blockOwnerDeletion.
  - apiGroups: [try.com]
    resources: [foos/finalizers]
    verbs: [update]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch]
