apiVersion: v1
kind: ServiceAccount
metadata: {name: greeting-operator, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: greeting-operator}
rules:
  - {apiGroups: [example.com], resources: [greetings], verbs: [list, watch]}
  - {apiGroups: [example.com], resources: [greetings/status], verbs: [patch]}
  - {apiGroups: [example.com], resources: [greetings/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  # Only for --leader-elect. In production, grant it with a Role in the operator's namespace.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: greeting-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: greeting-operator}
subjects:
  - {kind: ServiceAccount, name: greeting-operator, namespace: default}
