# Whoever holds the built-in view role may read Foos; edit and admin inherit that.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: foo-viewer
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [try.com]
    resources: [foos, foos/status, foos/scale]
    verbs: [get]
  - apiGroups: [try.com]
    resources: [foos]
    verbs: [list, watch]
---
# Whoever holds edit or admin may write spec and scale, and not status.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: foo-editor
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [try.com]
    resources: [foos]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [try.com]
    resources: [foos/scale]
    verbs: [update, patch]
---
# Bind this to a script that writes status.hello. RBAC cannot narrow it to one field; the operator
# puts its own fields right if the script touches them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: foo-status-writer
rules:
  - apiGroups: [try.com]
    resources: [foos]
    verbs: [get]
  - apiGroups: [try.com]
    resources: [foos/status]
    verbs: [get, update, patch]
