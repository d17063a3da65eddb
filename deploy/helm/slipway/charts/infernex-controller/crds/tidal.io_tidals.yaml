# Written by `cargo xtask gen`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tidals.tidal.io
spec:
  group: tidal.io
  names:
    categories:
    - slipway
    kind: Tidal
    plural: tidals
    singular: tidal
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.kind
      name: Target
      type: string
    - jsonPath: .spec.targetRef.name
      name: Target Name
      type: string
    - jsonPath: .status.desiredReplicas
      name: Desired Replicas
      type: integer
    - jsonPath: .status.activeRule
      name: Active Rule
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A replica count that follows the clock. It scales nothing itself: an ElasticScaler that refers to it does. It must have the labels elasticscaler.io/name and elasticscaler.io/namespace, whose values are not used."
        properties:
          spec:
            description: The workload, and how many replicas it should have when.
            properties:
              targetRef:
                description: The workload that an ElasticScaler with a StateTrigger resizes.
                properties:
                  apiVersion:
                    description: Such as `apps/v1`.
                    minLength: 1
                    type: string
                  fieldPath:
                    description: Which role of a RoleBasedGroup, as in `spec.roles{decode}`.
                    type: string
                  kind:
                    description: Such as `Deployment`, in any letter case.
                    minLength: 1
                    type: string
                  name:
                    description: The workload's name.
                    minLength: 1
                    type: string
                  namespace:
                    description: >-
                      The Tidal's own by default. Another needs the controller's flag
                      `--cross-namespace-from`.
                    minLength: 1
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
              triggers:
                description: What sets the count.
                properties:
                  times:
                    description: The clock.
                    properties:
                      rules:
                        description: >-
                          The rule that fired last is in force. Of rules that fire together, the largest
                          count wins.
                        items:
                          description: A count, and the times from which it holds.
                          properties:
                            cron:
                              description: >-
                                Write `CRON_TZ=<zone> second minute hour day month weekday`, as in
                                `CRON_TZ=Asia/Shanghai 0 30 7 * * 1-5`. The second may be left out.
                              maxLength: 512
                              pattern: ^CRON_TZ=.*
                              type: string
                            description:
                              description: For people.
                              type: string
                            name:
                              description: Unique among the rules.
                              minLength: 1
                              type: string
                            replicas:
                              description: The count from then until another rule fires.
                              format: int32
                              minimum: 0.0
                              type: integer
                          required:
                          - cron
                          - name
                          - replicas
                          type: object
                        maxItems: 100
                        minItems: 1
                        type: array
                    required:
                    - rules
                    type: object
                required:
                - times
                type: object
            required:
            - targetRef
            - triggers
            type: object
          status:
            default:
              observedGeneration: -1
            description: The rule in force, and what comes next.
            properties:
              activeRule:
                description: The rule in force.
                type: string
              activeRuleEffectiveTime:
                description: When it last fired.
                format: date-time
                type: string
              conditions:
                description: "`Ready`, and `Degraded` with the cause when it is not."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              desiredReplicas:
                description: The count wanted now. Absent while a rule or a label is at fault.
                format: int32
                type: integer
              lastTriggerRule:
                description: The rule that was in force until then.
                type: string
              lastTriggerTime:
                description: When that one fired.
                format: date-time
                type: string
              nextChangeReplicas:
                description: What it changes to.
                format: int32
                type: integer
              nextChangeTime:
                description: When the count next changes.
                format: date-time
                type: string
              nextTriggerRule:
                description: The next rule to fire, whether or not it changes the count.
                type: string
              nextTriggerTime:
                description: When it fires.
                format: date-time
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              otherProblems:
                description: "What else is wrong: at most one problem for each other part."
                items:
                  description: What is wrong with one part of an object, and what to change.
                  properties:
                    evidence:
                      description: What was seen.
                      type: string
                    fix:
                      description: What to change.
                      type: string
                    part:
                      description: >-
                        Where it is, such as `spec`, `pods` or `engine`. In a GPUNodeReport it is a
                        link.
                      type: string
                    reason:
                      description: Its name, such as `ImagePullFailed`.
                      type: string
                  required:
                  - evidence
                  - fix
                  - part
                  - reason
                  type: object
                type: array
              problem:
                description: >-
                  Why it is not ready, and the fix. Absent if nothing is wrong, as while it only
                  needs time.
                properties:
                  evidence:
                    description: What was seen.
                    type: string
                  fix:
                    description: What to change.
                    type: string
                  part:
                    description: >-
                      Where it is, such as `spec`, `pods` or `engine`. In a GPUNodeReport it is a
                      link.
                    type: string
                  reason:
                    description: Its name, such as `ImagePullFailed`.
                    type: string
                required:
                - evidence
                - fix
                - part
                - reason
                type: object
            type: object
        required:
        - spec
        title: Tidal
        type: object
    served: true
    storage: true
    subresources:
      status: {}
