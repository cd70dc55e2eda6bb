# Foo on plain kopf, from the same image. Every object has the name that it has in deploy/, so each
# install replaces the other. docs/foo.md says how to switch without an overlap.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../crds
  - ../../rbac
  - ../../operator
patches:
  - path: deployment.yaml
  - path: permissions.yaml
  # It holds no Lease. The Role stays, with no rules, so that a switch takes the permission away.
  - target: {kind: Role, name: foo-operator-election}
    patch: |
      - {op: remove, path: /rules}
