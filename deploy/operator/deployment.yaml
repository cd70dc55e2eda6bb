apiVersion: apps/v1
kind: Deployment
metadata:
  name: foo-operator
  namespace: foo-system
  labels:
    app.kubernetes.io/name: foo-operator
spec:
  replicas: 1
  # These are the defaults. Only if we name them can a server-side apply later remove them, as the
  # plain-kopf overlay must.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}
  selector:
    matchLabels:
      app.kubernetes.io/name: foo-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: foo-operator
    spec:
      serviceAccountName: foo-operator
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          # No image is published. The .invalid registry can never be somebody else's.
          image: registry.invalid/foo-operator:dev
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --listen=:8080
            - --log-format=json
            # Even one replica overlaps with its successor during an upgrade.
            - --leader-elect
          ports:
            - name: http
              containerPort: 8080
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
            # Room for 10,000 Foos: see docs/performance.md.
            limits:
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
