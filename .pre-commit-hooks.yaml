- id: specstatus-lint
  name: specstatus lint
  description: Judge CRD manifests by the Kubernetes spec/status conventions.
  language: python
  # A commit may touch only a kustomization that lies beside the CRDs.
  entry: specstatus lint --allow-empty
  files: (?i)crd.*\.(ya?ml|json)$
  exclude: (^|/)templates/
