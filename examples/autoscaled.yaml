# There is no spec.replicas here. The autoscaler owns that field, and a manifest that named it
# would reset the count, or conflict, at every apply.
apiVersion: try.com/v1alpha1
kind: Foo
metadata:
  name: autoscaled
spec:
  resources:
    requests:
      cpu: 10m
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: autoscaled
spec:
  scaleTargetRef:
    apiVersion: try.com/v1alpha1
    kind: Foo
    name: autoscaled
  minReplicas: 3
  maxReplicas: 5
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 80
