apiVersion: v1
kind: Namespace
metadata:
  name: foo-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: foo-operator
  namespace: foo-system
