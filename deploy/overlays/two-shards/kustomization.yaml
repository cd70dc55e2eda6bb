# Shard b serves the Foos labelled try.com/shard=b. Shard a serves all others, also those with no
# label or a mistyped one, so that every Foo belongs to exactly one shard.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../crds
  - ../../rbac
  - a
  - b
