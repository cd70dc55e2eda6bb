# A leader, and a standby with a warm cache, on different nodes where there are any.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../crds
  - ../../rbac
  - ../../operator
  - disruption-budget.yaml
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/replicas, value: 2}
      - op: add
        path: /spec/template/spec/topologySpreadConstraints
        value:
          - topologyKey: kubernetes.io/hostname
            maxSkew: 1
            whenUnsatisfiable: ScheduleAnyway
            labelSelector: {matchLabels: {app.kubernetes.io/name: foo-operator}}
