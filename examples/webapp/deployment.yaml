# It runs under the ServiceAccount from: python webapp_operator.py rbac
apiVersion: apps/v1
kind: Deployment
metadata:
  name: webapp-operator
  namespace: default
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: webapp-operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: webapp-operator}
    spec:
      serviceAccountName: webapp-operator
      containers:
        - name: operator
          image: registry.invalid/webapp-operator:dev
          # Even one replica overlaps with its successor during an upgrade.
          args: [--leader-elect, "--listen=:8080", --log-format=json]
          startupProbe:
            httpGet: {path: /healthz, port: 8080}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: 8080}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 8080}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
