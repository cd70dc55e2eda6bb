apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -a
resources:
  - ../../../operator
labels:
  - pairs: {app.kubernetes.io/instance: shard-a}
    includeSelectors: true
patches:
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --selector=try.com/shard!=b
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --lease-name=foo-operator-a
