# Written by hand. It has no top-level `status` and no `creationTimestamp: null`: generators add
# both, the server ignores both, and GitOps tools then report a difference for ever.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: foos.try.com
  labels:
    app.kubernetes.io/name: foo-operator
spec:
  group: try.com
  scope: Namespaced
  names:
    kind: Foo
    listKind: FooList
    plural: foos
    singular: foo
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        # This empty map is the switch. A tool that drops empty maps turns the subresource off.
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
          labelSelectorPath: .status.selector
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Desired
          type: integer
          jsonPath: .spec.replicas
        - name: Available
          type: integer
          jsonPath: .status.availableReplicas
        # Side by side, these two show a Ready that is about an earlier spec.
        - name: Generation
          type: integer
          jsonPath: .metadata.generation
        - name: Observed
          type: integer
          jsonPath: .status.observedGeneration
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Image
          type: string
          jsonPath: .spec.image
          priority: 1
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
      schema:
        openAPIV3Schema:
          description: A Foo runs copies of one container, through a Deployment of the same name.
          type: object
          properties:
            apiVersion:
              description: The versioned schema of this object.
              type: string
            kind:
              description: The kind of this object.
              type: string
            metadata:
              type: object
              properties:
                # Not a CEL rule: one added later would freeze the objects that break it.
                name:
                  description: At most 63 characters, because it becomes a label value.
                  type: string
                  maxLength: 63
            spec:
              description: What you want. The operator never writes it.
              type: object
              # Without this, a Foo with no spec would get none of the defaults below.
              default: {}
              properties:
                replicas:
                  description: How many pods to run. Leave it out when an autoscaler sets it.
                  type: integer
                  format: int32
                  # Without a default, reading /scale is an internal error.
                  default: 1
                  minimum: 0
                  maximum: 10000
                image:
                  description: The container image. Not empty, and with no white space.
                  type: string
                  default: registry.k8s.io/pause:3.10
                  minLength: 1
                  maxLength: 1024
                  pattern: '^[^\s\p{Z}\p{C}]+$'
                command:
                  description: Replaces the image's entry point. It is not run in a shell.
                  type: array
                  x-kubernetes-list-type: atomic
                  maxItems: 64
                  items:
                    description: One argument, of at most 4096 characters.
                    type: string
                    maxLength: 4096
                env:
                  description: At most 64 environment variables, each with a name of its own.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  maxItems: 64
                  items:
                    description: One environment variable.
                    type: object
                    required: [name]
                    properties:
                      name:
                        description: The variable's name.
                        type: string
                        minLength: 1
                        maxLength: 253
                      value:
                        description: At most 4096 characters. Empty if left out.
                        type: string
                        maxLength: 4096
                resources:
                  description: >-
                    Compute resources, as in a container. A CRD cannot take an unquoted fraction:
                    for half a CPU write 500m, not 0.5.
                  type: object
                  properties:
                    requests:
                      description: What each pod is guaranteed, for at most 16 resources.
                      type: object
                      maxProperties: 16
                      additionalProperties:
                        description: A quantity, such as 2, 500m or 64Mi.
                        x-kubernetes-int-or-string: true
                        anyOf: [{type: integer}, {type: string}]
                        minimum: 0
                        maxLength: 32
                        pattern: '^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$'
                    limits:
                      description: The most that each pod may use, for at most 16 resources.
                      type: object
                      maxProperties: 16
                      additionalProperties:
                        description: A quantity, such as 2, 500m or 64Mi.
                        x-kubernetes-int-or-string: true
                        anyOf: [{type: integer}, {type: string}]
                        minimum: 0
                        maxLength: 32
                        pattern: '^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$'
                port:
                  description: A pod is ready only once this TCP port accepts connections.
                  type: integer
                  format: int32
                  minimum: 1
                  maximum: 65535
                runAsUser:
                  description: >-
                    The user id to run as. With it, the pods pass the restricted Pod Security level.
                  type: integer
                  format: int64
                  minimum: 1
                  maximum: 2147483647
                progressDeadlineSeconds:
                  description: How long a rollout may make no progress before the Foo is Stalled.
                  type: integer
                  format: int32
                  default: 600
                  minimum: 1
                  # To a Deployment, the next number means "never report progress".
                  maximum: 2147483646
            status:
              description: What the operator saw. It can be written only through /status.
              type: object
              # With no status at all, kstatus would call a new Foo finished.
              default:
                observedGeneration: -1
              properties:
                observedGeneration:
                  description: >-
                    The generation of the spec that this status is about; -1 until the operator
                    has looked.
                  type: integer
                  format: int64
                  default: -1
                replicas:
                  description: How many pods exist, ready or not.
                  type: integer
                  format: int32
                  minimum: 0
                readyReplicas:
                  description: How many pods are ready.
                  type: integer
                  format: int32
                  minimum: 0
                updatedReplicas:
                  description: How many pods run the Deployment's current template.
                  type: integer
                  format: int32
                  minimum: 0
                availableReplicas:
                  description: How many pods the Deployment counts as available.
                  type: integer
                  format: int32
                  minimum: 0
                selector:
                  description: A label selector for exactly this Foo's pods. Autoscalers read it.
                  type: string
                hello:
                  description: Yours, for scripts and other writers. The operator never touches it.
                  type: string
                conditions:
                  description: >-
                    Ready, and while Ready is False either Reconciling or Stalled. Other writers
                    may add types of their own.
                  type: array
                  # Lets several managers each apply their own conditions.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    description: One observation, in the form of metav1.Condition.
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type:
                        description: What is observed, as in Ready or example.com/Audited.
                        type: string
                        maxLength: 316
                        pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$'
                      status:
                        description: Whether it holds.
                        type: string
                        enum: ["True", "False", "Unknown"]
                      reason:
                        description: Why, as one CamelCase word for programs.
                        type: string
                        minLength: 1
                        maxLength: 1024
                        pattern: '^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$'
                      message:
                        description: Why, for people.
                        type: string
                        maxLength: 32768
                      observedGeneration:
                        description: The generation of the spec that this condition is about.
                        type: integer
                        format: int64
                        minimum: 0
                      lastTransitionTime:
                        description: When the status last flipped.
                        type: string
                        format: date-time
