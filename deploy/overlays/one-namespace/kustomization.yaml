# The operator runs in one existing namespace, serves only that, and has rights only there.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: default
resources:
  - ../../crds
  - ../../rbac
  - ../../operator
patches:
  - target: {kind: Namespace}
    patch: &delete |
      $patch: delete
      apiVersion: v1
      kind: Any
      metadata: {name: any}
  - target: {kind: ClusterRole, name: foo-(viewer|editor|status-writer)}
    patch: *delete
  - target: {kind: ClusterRole, name: foo-operator}
    options: {allowKindChange: true}
    patch: |
      - {op: replace, path: /kind, value: Role}
  - target: {kind: ClusterRoleBinding}
    options: {allowKindChange: true}
    patch: |
      - {op: replace, path: /kind, value: RoleBinding}
      - {op: replace, path: /roleRef/kind, value: Role}
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --namespace=$(POD_NAMESPACE)
      - op: add
        path: /spec/template/spec/containers/0/env
        value:
          - name: POD_NAMESPACE
            valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
