apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: foo-operator
  namespace: foo-system
spec:
  maxUnavailable: 1
  # A missing right makes both pods unready, and that should not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: foo-operator
