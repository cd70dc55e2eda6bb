apiVersion: apps/v1
kind: Deployment
metadata:
  name: foo-operator
  namespace: foo-system
spec:
  # There is no leader election, so the old pod must end before the new one starts.
  strategy:
    type: Recreate
    rollingUpdate: null # The server refuses it beside Recreate.
  template:
    spec:
      containers:
        - name: operator
          command: [/opt/venv/bin/kopf]
          args:
            - run
            - --module=foo_operator.handlers
            - --standalone
            - --all-namespaces
            - --liveness=http://*:8080/healthz # Every address. 0.0.0.0 would leave out IPv6.
            - --log-format=json
          env:
            # Without it kopf looks for our user's name, and crashes because the image has none.
            - name: POD_ID
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          readinessProbe: null # kopf has only a liveness endpoint.
