# Rendered from deploy/ by `make manifests`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  labels:
    pod-security.kubernetes.io/enforce: restricted
  name: foo-system
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: foo-operator
  name: foos.try.com
spec:
  group: try.com
  names:
    kind: Foo
    listKind: FooList
    plural: foos
    singular: foo
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.availableReplicas
      name: Available
      type: integer
    - jsonPath: .metadata.generation
      name: Generation
      type: integer
    - jsonPath: .status.observedGeneration
      name: Observed
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.image
      name: Image
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Foo runs copies of one container, through a Deployment of the
          same name.
        properties:
          apiVersion:
            description: The versioned schema of this object.
            type: string
          kind:
            description: The kind of this object.
            type: string
          metadata:
            properties:
              name:
                description: At most 63 characters, because it becomes a label value.
                maxLength: 63
                type: string
            type: object
          spec:
            default: {}
            description: What you want. The operator never writes it.
            properties:
              command:
                description: Replaces the image's entry point. It is not run in a
                  shell.
                items:
                  description: One argument, of at most 4096 characters.
                  maxLength: 4096
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              env:
                description: At most 64 environment variables, each with a name of
                  its own.
                items:
                  description: One environment variable.
                  properties:
                    name:
                      description: The variable's name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    value:
                      description: At most 4096 characters. Empty if left out.
                      maxLength: 4096
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              image:
                default: registry.k8s.io/pause:3.10
                description: The container image. Not empty, and with no white space.
                maxLength: 1024
                minLength: 1
                pattern: ^[^\s\p{Z}\p{C}]+$
                type: string
              port:
                description: A pod is ready only once this TCP port accepts connections.
                format: int32
                maximum: 65535
                minimum: 1
                type: integer
              progressDeadlineSeconds:
                default: 600
                description: How long a rollout may make no progress before the Foo
                  is Stalled.
                format: int32
                maximum: 2147483646
                minimum: 1
                type: integer
              replicas:
                default: 1
                description: How many pods to run. Leave it out when an autoscaler
                  sets it.
                format: int32
                maximum: 10000
                minimum: 0
                type: integer
              resources:
                description: 'Compute resources, as in a container. A CRD cannot take
                  an unquoted fraction: for half a CPU write 500m, not 0.5.'
                properties:
                  limits:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      description: A quantity, such as 2, 500m or 64Mi.
                      maxLength: 32
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: The most that each pod may use, for at most 16 resources.
                    maxProperties: 16
                    type: object
                  requests:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      description: A quantity, such as 2, 500m or 64Mi.
                      maxLength: 32
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: What each pod is guaranteed, for at most 16 resources.
                    maxProperties: 16
                    type: object
                type: object
              runAsUser:
                description: The user id to run as. With it, the pods pass the restricted
                  Pod Security level.
                format: int64
                maximum: 2147483647
                minimum: 1
                type: integer
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the operator saw. It can be written only through /status.
            properties:
              availableReplicas:
                description: How many pods the Deployment counts as available.
                format: int32
                minimum: 0
                type: integer
              conditions:
                description: Ready, and while Ready is False either Reconciling or
                  Stalled. Other writers may add types of their own.
                items:
                  description: One observation, in the form of metav1.Condition.
                  properties:
                    lastTransitionTime:
                      description: When the status last flipped.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this condition
                        is about.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: Why, as one CamelCase word for programs.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What is observed, as in Ready or example.com/Audited.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              hello:
                description: Yours, for scripts and other writers. The operator never
                  touches it.
                type: string
              observedGeneration:
                default: -1
                description: The generation of the spec that this status is about;
                  -1 until the operator has looked.
                format: int64
                type: integer
              readyReplicas:
                description: How many pods are ready.
                format: int32
                minimum: 0
                type: integer
              replicas:
                description: How many pods exist, ready or not.
                format: int32
                minimum: 0
                type: integer
              selector:
                description: A label selector for exactly this Foo's pods. Autoscalers
                  read it.
                type: string
              updatedReplicas:
                description: How many pods run the Deployment's current template.
                format: int32
                minimum: 0
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: foo-operator
  namespace: foo-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: foo-operator-election
  namespace: foo-system
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - create
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
  name: foo-editor
rules:
- apiGroups:
  - try.com
  resources:
  - foos
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - try.com
  resources:
  - foos/scale
  verbs:
  - update
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: foo-operator
rules:
- apiGroups:
  - try.com
  resources:
  - foos
  verbs:
  - list
  - watch
- apiGroups:
  - try.com
  resources:
  - foos/status
  verbs:
  - patch
- apiGroups:
  - try.com
  resources:
  - foos/finalizers
  verbs:
  - update
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - apps
  resources:
  - replicasets
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: foo-status-writer
rules:
- apiGroups:
  - try.com
  resources:
  - foos
  verbs:
  - get
- apiGroups:
  - try.com
  resources:
  - foos/status
  verbs:
  - get
  - update
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  name: foo-viewer
rules:
- apiGroups:
  - try.com
  resources:
  - foos
  - foos/status
  - foos/scale
  verbs:
  - get
- apiGroups:
  - try.com
  resources:
  - foos
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: foo-operator-election
  namespace: foo-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: foo-operator-election
subjects:
- kind: ServiceAccount
  name: foo-operator
  namespace: foo-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: foo-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: foo-operator
subjects:
- kind: ServiceAccount
  name: foo-operator
  namespace: foo-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/name: foo-operator
  name: foo-operator
  namespace: foo-system
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: foo-operator
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: foo-operator
    spec:
      containers:
      - args:
        - run
        - --listen=:8080
        - --log-format=json
        - --leader-elect
        image: registry.invalid/foo-operator:dev
        imagePullPolicy: IfNotPresent
        livenessProbe:
          httpGet:
            path: /healthz
            port: http
          timeoutSeconds: 5
        name: operator
        ports:
        - containerPort: 8080
          name: http
        readinessProbe:
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          limits:
            memory: 256Mi
          requests:
            cpu: 100m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 60
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 1
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: foo-operator
      terminationGracePeriodSeconds: 10
