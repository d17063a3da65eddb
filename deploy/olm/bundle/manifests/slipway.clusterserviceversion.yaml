# Written by `cargo xtask bundle`. Do not edit.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  annotations:
    alm-examples: |-
      [
        {
          "apiVersion": "aiinfra.example.com/v1alpha1",
          "kind": "VLLMService",
          "metadata": {
            "name": "qwen"
          },
          "spec": {
            "engineArgs": {
              "useEngineDefaults": true
            },
            "image": "vllm/vllm-openai:v0.32.0",
            "modelName": "qwen",
            "modelPath": "Qwen/Qwen2.5-1.5B-Instruct",
            "resources": {
              "limits": {
                "memory": "16Gi",
                "nvidia.com/gpu": 1
              },
              "requests": {
                "cpu": 2,
                "memory": "8Gi"
              }
            }
          }
        },
        {
          "apiVersion": "aiinfra.example.com/v1alpha1",
          "kind": "ModelGateway",
          "metadata": {
            "name": "llm"
          },
          "spec": {
            "maxRequestsPerEngine": 32,
            "models": [
              {
                "aliases": [
                  "default"
                ],
                "backends": [
                  {
                    "vllmService": "chat"
                  },
                  {
                    "keySecretRef": {
                      "key": "key",
                      "name": "other-site"
                    },
                    "model": "chat",
                    "standby": true,
                    "urls": [
                      "https://llm.other-site.example"
                    ]
                  }
                ],
                "name": "assistant"
              }
            ],
            "replicas": 2,
            "serviceSelector": {},
            "store": {},
            "tenants": [
              {
                "keysSecretRef": {
                  "name": "search-keys"
                },
                "limits": {
                  "requestsPerMinute": 600,
                  "tokensPerDay": 50000000
                },
                "name": "search",
                "weight": 2
              },
              {
                "keysSecretRef": {
                  "name": "batch-keys"
                },
                "models": [
                  "chat"
                ],
                "name": "batch",
                "priority": "Background"
              }
            ],
            "tls": {
              "secretName": "llm-tls"
            }
          }
        },
        {
          "apiVersion": "infernex.infernex.io/v1alpha1",
          "kind": "InferNexService",
          "metadata": {
            "name": "qwen"
          },
          "spec": {
            "components": {
              "cacheIndexer": {
                "enabled": false
              },
              "mooncake": {
                "enabled": false
              }
            },
            "engine": {
              "prefill": {
                "template": {
                  "spec": {
                    "containers": [
                      {
                        "command": [
                          "vllm",
                          "serve",
                          "Qwen/Qwen2.5-1.5B-Instruct",
                          "--served-model-name=qwen",
                          "--kv-transfer-config={\"kv_connector\":\"NixlConnector\",\"kv_role\":\"kv_both\"}"
                        ],
                        "env": [
                          {
                            "name": "VLLM_NIXL_SIDE_CHANNEL_HOST",
                            "valueFrom": {
                              "fieldRef": {
                                "fieldPath": "status.podIP"
                              }
                            }
                          }
                        ],
                        "image": "vllm/vllm-openai:v0.32.0",
                        "name": "main",
                        "ports": [
                          {
                            "containerPort": 8000,
                            "name": "prefill-port"
                          }
                        ],
                        "resources": {
                          "limits": {
                            "nvidia.com/gpu": 1
                          }
                        }
                      }
                    ]
                  }
                }
              },
              "template": {
                "spec": {
                  "containers": [
                    {
                      "command": [
                        "vllm",
                        "serve",
                        "Qwen/Qwen2.5-1.5B-Instruct",
                        "--served-model-name=qwen",
                        "--kv-transfer-config={\"kv_connector\":\"NixlConnector\",\"kv_role\":\"kv_both\"}"
                      ],
                      "env": [
                        {
                          "name": "VLLM_NIXL_SIDE_CHANNEL_HOST",
                          "valueFrom": {
                            "fieldRef": {
                              "fieldPath": "status.podIP"
                            }
                          }
                        }
                      ],
                      "image": "vllm/vllm-openai:v0.32.0",
                      "name": "main",
                      "ports": [
                        {
                          "containerPort": 8000,
                          "name": "decode-port"
                        }
                      ],
                      "resources": {
                        "limits": {
                          "nvidia.com/gpu": 1
                        }
                      }
                    }
                  ]
                }
              }
            }
          }
        },
        {
          "apiVersion": "infernex.infernex.io/v1alpha1",
          "kind": "InferNexServiceConfig",
          "metadata": {
            "name": "engines-only"
          },
          "spec": {
            "components": {
              "cacheIndexer": {
                "enabled": false
              },
              "mooncake": {
                "enabled": false
              }
            }
          }
        },
        {
          "apiVersion": "tidal.io/v1alpha1",
          "kind": "Tidal",
          "metadata": {
            "labels": {
              "elasticscaler.io/name": "qwen",
              "elasticscaler.io/namespace": "default"
            },
            "name": "office-hours"
          },
          "spec": {
            "targetRef": {
              "apiVersion": "aiinfra.example.com/v1alpha1",
              "kind": "VLLMService",
              "name": "qwen"
            },
            "triggers": {
              "times": {
                "rules": [
                  {
                    "cron": "CRON_TZ=Europe/Berlin 0 0 8 * * 1-5",
                    "name": "open",
                    "replicas": 6
                  },
                  {
                    "cron": "CRON_TZ=Europe/Berlin 0 0 19 * * *",
                    "name": "close",
                    "replicas": 1
                  }
                ]
              }
            }
          }
        },
        {
          "apiVersion": "elasticscaler.io/v1alpha1",
          "kind": "ElasticScaler",
          "metadata": {
            "name": "qwen"
          },
          "spec": {
            "floor": {
              "tidalRef": {
                "name": "office-hours"
              }
            },
            "maxReplicas": 16,
            "minReplicas": 1,
            "targetRef": {
              "apiVersion": "aiinfra.example.com/v1alpha1",
              "kind": "VLLMService",
              "name": "qwen"
            },
            "trigger": {
              "metricsTrigger": {
                "metrics": [
                  {
                    "engine": {
                      "metricsName": "requests",
                      "target": 6
                    },
                    "type": "Engine"
                  }
                ],
                "scalingAlgorithm": "Queue"
              },
              "type": "MetricsTrigger"
            }
          }
        },
        {
          "apiVersion": "autoscaling.openfuyao.com/v1alpha1",
          "kind": "ResourceScalingGroup",
          "metadata": {
            "name": "qwen"
          },
          "spec": {
            "scalingStrategy": {
              "leaderFollowerConfig": {
                "follower": [
                  {
                    "followRatio": 2,
                    "resourceName": "decode"
                  }
                ],
                "leader": {
                  "replicas": 1,
                  "resourceName": "prefill"
                }
              },
              "type": "InplaceScaling"
            },
            "targetResources": [
              {
                "name": "prefill",
                "resourceRef": {
                  "apiVersion": "apps/v1",
                  "kind": "Deployment",
                  "name": "qwen-engine-pd-prefill"
                }
              },
              {
                "name": "decode",
                "resourceRef": {
                  "apiVersion": "apps/v1",
                  "kind": "Deployment",
                  "name": "qwen-engine-pd-decode"
                }
              }
            ]
          }
        },
        {
          "apiVersion": "aiinfra.example.com/v1alpha1",
          "kind": "GPUReadinessPolicy",
          "metadata": {
            "name": "gpus"
          },
          "spec": {}
        },
        {
          "apiVersion": "aiinfra.example.com/v1alpha1",
          "kind": "GPUNodeReport",
          "metadata": {
            "name": "gpu-1"
          },
          "spec": {}
        }
      ]
    capabilities: Auto Pilot
    categories: AI/Machine Learning
    containerImage: slipway/vllm-controller:0.1.0
    description: >-
      Operators that take a bare GPU node to an autoscaled, OpenAI-compatible vLLM
      endpoint
    features.operators.openshift.io/disconnected: "true"
    olm.skipRange: ">=0.0.0 <0.1.0"
    operatorframework.io/suggested-namespace: slipway-system
    operatorframework.io/suggested-namespace-template: "{\"apiVersion\":\"v1\",\"kind\":\"Namespace\",\"metadata\":{\"labels\":{\"pod-security.kubernetes.io/enforce\":\"privileged\"},\"name\":\"slipway-system\"}}"
    operators.operatorframework.io/internal-objects: "[\"gpunodereports.aiinfra.example.com\"]"
    support: Slipway
  labels:
    operatorframework.io/arch.amd64: supported
    operatorframework.io/arch.arm64: supported
    operatorframework.io/os.linux: supported
  name: slipway.v0.1.0
spec:
  customresourcedefinitions:
    owned:
    - description: >-
        One model, served by vLLM behind an OpenAI-compatible endpoint. Its Deployment,
        Service and other children take its name.
      displayName: VLLMService
      kind: VLLMService
      name: vllmservices.aiinfra.example.com
      specDescriptors:
      - description: Node and pod affinity, as in a pod.
        displayName: Affinity
        path: affinity
        x-descriptors: []
      - description: >-
          The key of a Secret that holds the API key which clients must send. With it,
          the route exposes only `/v1`. An empty key turns the check off.
        displayName: Api Key Secret Ref
        path: apiKeySecretRef
        x-descriptors: []
      - description: Let a HorizontalPodAutoscaler set `replicas`.
        displayName: Auto Scaling
        path: autoScaling
        x-descriptors: []
      - description: >-
          Where downloads and compiled graphs are kept. Without it they go to the node's
          disk and are lost with the pod.
        displayName: Cache
        path: cache
        x-descriptors: []
      - description: >-
          The key of a ConfigMap that holds a Jinja chat template. The engine reads it
          when it starts.
        displayName: Chat Template Ref
        path: chatTemplateRef
        x-descriptors: []
      - description: >-
          Serve from these member clusters, in the order in which they are updated. It
          needs Karmada's API server.
        displayName: Clusters
        path: clusters
        x-descriptors: []
      - description: >-
          How long requests in flight may take to finish when a pod has to go. 120 by
          default; 0 turns the drain off.
        displayName: Drain Timeout Seconds
        path: drainTimeoutSeconds
        x-descriptors: []
      - description: The engine's most used settings. Use `extraArgs` for the rest.
        displayName: Engine Args
        path: engineArgs
        x-descriptors: []
      - description: The engine's environment, as in a pod. A variable given here replaces ours.
        displayName: Env
        path: env
        x-descriptors: []
      - description: ConfigMaps and Secrets whose keys join the engine's environment, as in a pod.
        displayName: Env From
        path: envFrom
        x-descriptors: []
      - description: "More vLLM flags, one word an item: `[--enforce-eager, --seed, \"7\"]`. A flag given here replaces ours. `--port` and `--model` are refused: use `port` and `modelPath`. `$(NAME)` takes a value from `env`."
        displayName: Extra Args
        path: extraArgs
        x-descriptors: []
      - description: Attach an HTTPRoute to this Gateway, which must exist already.
        displayName: Gateway Ref
        path: gatewayRef
        x-descriptors: []
      - description: The topology and the metadata of replicas that span nodes.
        displayName: Group
        path: group
        x-descriptors: []
      - description: >-
          The key of a Secret that holds a Hugging Face token, for gated and private
          models.
        displayName: Hf Token Secret Ref
        path: hfTokenSecretRef
        x-descriptors: []
      - description: "Share the node's IPC namespace and its /dev/shm. Seldom needed: the pod has an in-memory /dev/shm of its own."
        displayName: Host IPC
        path: hostIPC
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:booleanSwitch
      - description: >-
          The container image, such as `vllm/vllm-openai:v0.11.0`. It must have `vllm` on
          its PATH.
        displayName: Image
        path: image
        x-descriptors: []
      - description: Secrets with which to pull `image` and `modelImage`.
        displayName: Image Pull Secrets
        path: imagePullSecrets
        x-descriptors: []
      - description: >-
          Labels for the Deployment, its pods, the Service and the route. Changing them
          restarts the pods. `app.kubernetes.io/name`, `/instance` and `/managed-by` cannot
          be overridden.
        displayName: Labels
        path: labels
        x-descriptors: []
      - description: "Decides when to restart the engine. By default after 6 failures, 20 seconds apart. With `enabled: true`: after 3 failures, 30 seconds apart."
        displayName: Liveness Probe
        path: livenessProbe
        x-descriptors: []
      - description: How `loraAdapters` are served.
        displayName: Lora
        path: lora
        x-descriptors: []
      - description: LoRA adapters to serve beside the model.
        displayName: Lora Adapters
        path: loraAdapters
        x-descriptors: []
      - description: >-
          An OCI image with the weights under `/models`, as KServe's ModelCar has them.
          From Kubernetes 1.35 that folder is mounted as an image volume. Before, it is
          copied to `/models` in the pod, so the image needs `cp`.
        displayName: Model Image
        path: modelImage
        x-descriptors: []
      - description: What clients send as `model`.
        displayName: Model Name
        path: modelName
        x-descriptors: []
      - description: "Where the weights are: a path under `storage.mountPath` (or under `/models`, with `modelImage`), a Hugging Face id such as `Qwen/Qwen2.5-1.5B-Instruct`, or an object store's URL such as `s3://bucket/model`."
        displayName: Model Path
        path: modelPath
        x-descriptors: []
      - description: Have the Prometheus Operator scrape the engines, and alert on them.
        displayName: Monitoring
        path: monitoring
        x-descriptors: []
      - description: Labels that a node must have.
        displayName: Node Selector
        path: nodeSelector
        x-descriptors: []
      - description: >-
          How many nodes each replica spans, with `resources` on each. Above 1 it needs
          LeaderWorkerSet. The model is split by tensor within a node and by pipeline across
          them, unless `extraArgs` asks otherwise.
        displayName: Nodes
        path: nodes
        x-descriptors: []
      - description: "A pod template laid over ours last. Lists merge by name: the container is `vllm`, and the volumes are `model-storage`, `model-image`, `cache`, `home`, `shm` and `chat-template`."
        displayName: Pod Template
        path: podTemplate
        x-descriptors: []
      - description: >-
          The port that the engine listens on, and the Service's unless `service.port` is
          set.
        displayName: Port
        path: port
        x-descriptors: []
      - description: "Fetch before any pod is started or replaced, with no GPU: a Hugging Face model once into `cache`, and the images onto the nodes where engines run."
        displayName: Prefetch
        path: prefetch
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:booleanSwitch
      - description: "Compute prompts on engines of their own: `prefill: {}` is enough. It also turns the router on."
        displayName: Prefill
        path: prefill
        x-descriptors: []
      - description: "Decides when the engine gets traffic. By default it is withdrawn after 3 failures, 5 seconds apart. With `enabled: true`: after 3 failures, 30 seconds apart."
        displayName: Readiness Probe
        path: readinessProbe
        x-descriptors: []
      - description: >-
          How many engines run. At 0 the Service and the route stay. `kubectl scale` and
          autoscalers write this field.
        displayName: Replicas
        path: replicas
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:podCount
      - description: >-
          Devices from dynamic resource allocation, as in a pod. The GPUs that a claim
          asks for set the tensor-parallel size and the toleration.
        displayName: Resource Claims
        path: resourceClaims
        x-descriptors: []
      - description: >-
          The engine's CPU, memory and accelerators. Amounts may be written `2`, `"2"`,
          `0.5`, `500m` or `8Gi`.
        displayName: Resources
        path: resources
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:resourceRequirements
      - description: How pods are replaced when the spec changes.
        displayName: Rollout
        path: rollout
        x-descriptors: []
      - description: "Put `slipway-router` between the Service and the engines: `router: {}` is enough. It sends each request to the engine that has its prompt cached, and holds requests while there is none, so that an ElasticScaler can wake one."
        displayName: Router
        path: router
        x-descriptors: []
      - description: The pods' RuntimeClass, such as `nvidia`.
        displayName: Runtime Class Name
        path: runtimeClassName
        x-descriptors: []
      - description: The scheduler that places the pods, such as `volcano`.
        displayName: Scheduler Name
        path: schedulerName
        x-descriptors: []
      - description: The Service's type, port and annotations.
        displayName: Service
        path: service
        x-descriptors: []
      - description: The pods' ServiceAccount. Its token is mounted only when one is named.
        displayName: Service Account Name
        path: serviceAccountName
        x-descriptors: []
      - description: "Decides when the model has loaded. By default it asks `/health` every 2 seconds for 30 minutes, and then needs an answer to one small request, for which it allows 120 seconds beyond `timeoutSeconds`. With `enabled: true` it only asks `/health`: after 30 seconds, every 10 seconds, 60 times."
        displayName: Startup Probe
        path: startupProbe
        x-descriptors: []
      - description: >-
          The volume that holds the weights. Not needed for a Hugging Face id, a URL or
          `modelImage`.
        displayName: Storage
        path: storage
        x-descriptors: []
      - description: Run no pods, whatever the replica count, and keep everything else.
        displayName: Suspend
        path: suspend
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:booleanSwitch
      - description: >-
          Taints to tolerate, as in a pod. The accelerator's own taint is tolerated
          already.
        displayName: Tolerations
        path: tolerations
        x-descriptors: []
      statusDescriptors:
      - description: "With `lora.live`: how each adapter stands."
        displayName: Adapters
        path: adapters
        x-descriptors: []
      - description: "On Karmada's API server: how it stands in each member cluster."
        displayName: Clusters
        path: clusters
        x-descriptors: []
      - description: "`Ready` is true when the current spec is what is serving; otherwise its reason is the first cause found. `Reconciling` means wait, and `Stalled` means that something has to be changed. `DeploymentReady`, `StorageReady`, `RouteReady` and `MonitoringReady` give the parts, and `Available` their sum. `EngineHealthy` has the cause when pods fail."
        displayName: Conditions
        path: conditions
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.conditions
      - description: The Deployment, once it exists.
        displayName: Deployment Name
        path: deploymentName
        x-descriptors: []
      - description: The Gateway that the spec refers to.
        displayName: Gateway Ref Name
        path: gatewayRefName
        x-descriptors: []
      - description: That Gateway's namespace.
        displayName: Gateway Ref Namespace
        path: gatewayRefNamespace
        x-descriptors: []
      - description: The HTTPRoute, if there is one.
        displayName: Http Route Name
        path: httpRouteName
        x-descriptors: []
      - description: Where the time of the latest engine's start went.
        displayName: Last Start
        path: lastStart
        x-descriptors: []
      - description: The message of the `Ready` condition.
        displayName: Message
        path: message
        x-descriptors: []
      - description: The generation of the spec that this status describes.
        displayName: Observed Generation
        path: observedGeneration
        x-descriptors: []
      - description: "What else is wrong: at most one problem for each other part."
        displayName: Other Problems
        path: otherProblems
        x-descriptors: []
      - description: "`Running` when every replica is up and no rollout is under way, `failed` when pods are refused or none can start, otherwise `Pending`. Prefer the `Ready` condition."
        displayName: Phase
        path: phase
        x-descriptors: []
      - description: "With `prefetch`: how far it has come."
        displayName: Prefetch
        path: prefetch
        x-descriptors: []
      - description: >-
          Why it is not ready, and the fix. Absent if nothing is wrong, as while it only
          needs time.
        displayName: Problem
        path: problem
        x-descriptors: []
      - description: How many of them take requests.
        displayName: Ready Replicas
        path: readyReplicas
        x-descriptors: []
      - description: How many pods there are, old and new.
        displayName: Replicas
        path: replicas
        x-descriptors: []
      - description: "With `spec.rollout`: the revision, and how its canary stands."
        displayName: Rollout
        path: rollout
        x-descriptors: []
      - description: The pods' label selector, for autoscalers.
        displayName: Selector
        path: selector
        x-descriptors: []
      - description: The ServiceMonitor, if there is one.
        displayName: Service Monitor Name
        path: serviceMonitorName
        x-descriptors: []
      - description: The Service, once it exists.
        displayName: Service Name
        path: serviceName
        x-descriptors: []
      - description: The endpoint, through the Gateway if there is one. OpenAI clients add `/v1`.
        displayName: Url
        path: url
        x-descriptors: []
      version: v1alpha1
    - description: >-
        One OpenAI-compatible URL for many models and teams, with keys, budgets, a fair
        queue and usage. Its Service takes its name.
      displayName: ModelGateway
      kind: ModelGateway
      name: modelgateways.aiinfra.example.com
      specDescriptors:
      - description: >-
          Set it to true in the edit that removes `tenants`, to confirm that anyone may
          then call.
        displayName: Allow Anonymous
        path: allowAnonymous
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:booleanSwitch
      - description: Instead of `tls`, attach an HTTPRoute to this Gateway, which must exist already.
        displayName: Gateway Ref
        path: gatewayRef
        x-descriptors: []
      - description: The `maxRequestsPerEngine` of models that give none, and of selected services.
        displayName: Max Requests Per Engine
        path: maxRequestsPerEngine
        x-descriptors: []
      - description: The models that clients may ask for. A change applies with no restart.
        displayName: Models
        path: models
        x-descriptors: []
      - description: Have the Prometheus Operator scrape the routers, and alert on them.
        displayName: Monitoring
        path: monitoring
        x-descriptors: []
      - description: "Make the gateway the only way in to its services in this namespace: `{}` is enough. The cluster's network must enforce NetworkPolicies."
        displayName: Network Policy
        path: networkPolicy
        x-descriptors: []
      - description: >-
          How many routers run. From 2, they are spread over nodes and get a disruption
          budget, and limits need a `store`.
        displayName: Replicas
        path: replicas
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:podCount
      - description: >-
          The routers' limits, image and pod. A change replaces them one at a time, and
          lets their requests finish.
        displayName: Router
        path: router
        x-descriptors: []
      - description: The Service's type, port and annotations.
        displayName: Service
        path: service
        x-descriptors: []
      - description: >-
          Other namespaces in which `serviceSelector` looks, after the gateway's own. A
          service there joins only if its annotation `slipway.aiinfra.example.com/gateways`
          names this gateway. A model's name belongs to the first namespace that has it.
        displayName: Service Namespaces
        path: serviceNamespaces
        x-descriptors: []
      - description: >-
          Also offer the VLLMServices and InferNexServices that match, under their own
          model and adapter names. `{}` matches all. A name in `models` wins.
        displayName: Service Selector
        path: serviceSelector
        x-descriptors: []
      - description: >-
          Where replicas share their counts, and usage is kept. `{}` runs a Valkey.
          Without it each replica counts alone, in memory.
        displayName: Store
        path: store
        x-descriptors: []
      - description: >-
          Who may call, each with its keys and limits. Without this field no key is asked
          for. An empty list lets nobody in.
        displayName: Tenants
        path: tenants
        x-descriptors: []
      - description: How many cores each router may use. 1 by default.
        displayName: Threads
        path: threads
        x-descriptors: []
      - description: Serve HTTPS, with HTTP/1.1 and HTTP/2.
        displayName: Tls
        path: tls
        x-descriptors: []
      statusDescriptors:
      - description: "`Ready` is true when all of the spec is serving, and `Available` when any router is. `Reconciling` means wait, and `Stalled` that something has to be changed. `RouterReady`, `ConfigApplied`, `BackendsReady`, `TenantsReady`, `StoreReady`, `RouteReady` and `MonitoringReady` give the parts."
        displayName: Conditions
        path: conditions
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.conditions
      - description: Each backend, tenant and file that cannot be used, up to 50.
        displayName: Faults
        path: faults
        x-descriptors: []
      - description: The message of the `Ready` condition.
        displayName: Message
        path: message
        x-descriptors: []
      - description: How many models are offered.
        displayName: Models
        path: models
        x-descriptors: []
      - description: The generation of the spec that this status describes.
        displayName: Observed Generation
        path: observedGeneration
        x-descriptors: []
      - description: "What else is wrong: at most one problem for each other part."
        displayName: Other Problems
        path: otherProblems
        x-descriptors: []
      - description: >-
          Why it is not ready, and the fix. Absent if nothing is wrong, as while it only
          needs time.
        displayName: Problem
        path: problem
        x-descriptors: []
      - description: How many of them take requests.
        displayName: Ready Replicas
        path: readyReplicas
        x-descriptors: []
      - description: How many routers there are, old and new.
        displayName: Replicas
        path: replicas
        x-descriptors: []
      - description: The routers' label selector, for autoscalers.
        displayName: Selector
        path: selector
        x-descriptors: []
      - description: >-
          The services that requests go to. Their ElasticScalers count what waits in this
          gateway.
        displayName: Services
        path: services
        x-descriptors: []
      - description: How many tenants there are. Absent if no key is asked for.
        displayName: Tenants
        path: tenants
        x-descriptors: []
      - description: The endpoint, through the Gateway if there is one. OpenAI clients add `/v1`.
        displayName: Url
        path: url
        x-descriptors: []
      version: v1alpha1
    - description: "An inference stack: engines, a router, a KV cache index, Mooncake and hardware monitors."
      displayName: InferNexService
      kind: InferNexService
      name: infernexservices.infernex.infernex.io
      specDescriptors:
      - description: >-
          InferNexServiceConfigs to merge, in order. The first to set a value wins, and
          the service itself comes first. It has no effect in a config.
        displayName: Base Refs
        path: baseRefs
        x-descriptors: []
      - description: What runs beside the engines.
        displayName: Components
        path: components
        x-descriptors: []
      - description: >-
          A PodDisruptionBudget for each role with two or more replicas. It is off unless
          this block is given.
        displayName: Disruption Budget
        path: disruptionBudget
        x-descriptors: []
      - description: The aggregated engine or, beside `prefill`, the decode engine.
        displayName: Engine
        path: engine
        x-descriptors: []
      - description: The endpoint picker, and the Gateway API objects that lead to it.
        displayName: Intelligent Gateway Routing
        path: intelligentGatewayRouting
        x-descriptors: []
      - description: A record for people. The engines load whatever their templates say.
        displayName: Model
        path: model
        x-descriptors: []
      - description: Have the Prometheus Operator scrape the engines, and alert on them.
        displayName: Monitoring
        path: monitoring
        x-descriptors: []
      - description: How the engines' pods are replaced when the spec changes.
        displayName: Rollout
        path: rollout
        x-descriptors: []
      - description: >-
          An LLMInferenceService in this namespace. KServe then runs the engines and the
          routing. It has no effect in a config.
        displayName: Source Ref
        path: sourceRef
        x-descriptors: []
      - description: Run no engines and no routers, whatever their counts, and keep everything else.
        displayName: Suspend
        path: suspend
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:booleanSwitch
      - description: >-
          Replace an engine that makes no token despite requests. It is off unless this
          block is given.
        displayName: Watchdog
        path: watchdog
        x-descriptors: []
      statusDescriptors:
      - description: Each part that is in use.
        displayName: Components
        path: components
        x-descriptors: []
      - description: "`Ready` names the first part that is not. `Reconciling` means wait, and `Stalled` that something has to be changed. `SpecValidated`, `BackendReady` and `GatewayRoutingReady` give the parts, and `Available` and `ComponentsReady` their sum. `EngineHealthy` has the cause when engines fail."
        displayName: Conditions
        path: conditions
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.conditions
      - description: The configs that were last merged, in order, each as `namespace/name`.
        displayName: Configs
        path: configs
        x-descriptors: []
      - description: How a ModelGateway reaches the engines.
        displayName: Engines
        path: engines
        x-descriptors: []
      - description: "`aggregate`, or `pd` when prefill and decode are split."
        displayName: Mode
        path: mode
        x-descriptors: []
      - description: The generation of the spec that this status describes.
        displayName: Observed Generation
        path: observedGeneration
        x-descriptors: []
      - description: "What else is wrong: at most one problem for each other part."
        displayName: Other Problems
        path: otherProblems
        x-descriptors: []
      - description: >-
          Why it is not ready, and the fix. Absent if nothing is wrong, as while it only
          needs time.
        displayName: Problem
        path: problem
        x-descriptors: []
      - description: Whether the `Ready` condition is true.
        displayName: Ready
        path: ready
        x-descriptors: []
      - description: The endpoint inside the cluster. OpenAI clients add `/v1`.
        displayName: Url
        path: url
        x-descriptors: []
      version: v1alpha1
    - description: Settings that InferNexServices take in by name, in spec.baseRefs.
      displayName: InferNexServiceConfig
      kind: InferNexServiceConfig
      name: infernexserviceconfigs.infernex.infernex.io
      specDescriptors:
      - description: >-
          InferNexServiceConfigs to merge, in order. The first to set a value wins, and
          the service itself comes first. It has no effect in a config.
        displayName: Base Refs
        path: baseRefs
        x-descriptors: []
      - description: What runs beside the engines.
        displayName: Components
        path: components
        x-descriptors: []
      - description: >-
          A PodDisruptionBudget for each role with two or more replicas. It is off unless
          this block is given.
        displayName: Disruption Budget
        path: disruptionBudget
        x-descriptors: []
      - description: The aggregated engine or, beside `prefill`, the decode engine.
        displayName: Engine
        path: engine
        x-descriptors: []
      - description: The endpoint picker, and the Gateway API objects that lead to it.
        displayName: Intelligent Gateway Routing
        path: intelligentGatewayRouting
        x-descriptors: []
      - description: A record for people. The engines load whatever their templates say.
        displayName: Model
        path: model
        x-descriptors: []
      - description: Have the Prometheus Operator scrape the engines, and alert on them.
        displayName: Monitoring
        path: monitoring
        x-descriptors: []
      - description: How the engines' pods are replaced when the spec changes.
        displayName: Rollout
        path: rollout
        x-descriptors: []
      - description: >-
          An LLMInferenceService in this namespace. KServe then runs the engines and the
          routing. It has no effect in a config.
        displayName: Source Ref
        path: sourceRef
        x-descriptors: []
      - description: Run no engines and no routers, whatever their counts, and keep everything else.
        displayName: Suspend
        path: suspend
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:booleanSwitch
      - description: >-
          Replace an engine that makes no token despite requests. It is off unless this
          block is given.
        displayName: Watchdog
        path: watchdog
        x-descriptors: []
      statusDescriptors: []
      version: v1alpha1
    - description: "A replica count that follows the clock. It scales nothing itself: an ElasticScaler that refers to it does. It must have the labels elasticscaler.io/name and elasticscaler.io/namespace, whose values are not used."
      displayName: Tidal
      kind: Tidal
      name: tidals.tidal.io
      specDescriptors:
      - description: The workload that an ElasticScaler with a StateTrigger resizes.
        displayName: Target Ref
        path: targetRef
        x-descriptors: []
      - description: What sets the count.
        displayName: Triggers
        path: triggers
        x-descriptors: []
      statusDescriptors:
      - description: The rule in force.
        displayName: Active Rule
        path: activeRule
        x-descriptors: []
      - description: When it last fired.
        displayName: Active Rule Effective Time
        path: activeRuleEffectiveTime
        x-descriptors: []
      - description: "`Ready`, and `Degraded` with the cause when it is not."
        displayName: Conditions
        path: conditions
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.conditions
      - description: The count wanted now. Absent while a rule or a label is at fault.
        displayName: Desired Replicas
        path: desiredReplicas
        x-descriptors: []
      - description: The rule that was in force until then.
        displayName: Last Trigger Rule
        path: lastTriggerRule
        x-descriptors: []
      - description: When that one fired.
        displayName: Last Trigger Time
        path: lastTriggerTime
        x-descriptors: []
      - description: What it changes to.
        displayName: Next Change Replicas
        path: nextChangeReplicas
        x-descriptors: []
      - description: When the count next changes.
        displayName: Next Change Time
        path: nextChangeTime
        x-descriptors: []
      - description: The next rule to fire, whether or not it changes the count.
        displayName: Next Trigger Rule
        path: nextTriggerRule
        x-descriptors: []
      - description: When it fires.
        displayName: Next Trigger Time
        path: nextTriggerTime
        x-descriptors: []
      - description: The generation of the spec that this status describes.
        displayName: Observed Generation
        path: observedGeneration
        x-descriptors: []
      - description: "What else is wrong: at most one problem for each other part."
        displayName: Other Problems
        path: otherProblems
        x-descriptors: []
      - description: >-
          Why it is not ready, and the fix. Absent if nothing is wrong, as while it only
          needs time.
        displayName: Problem
        path: problem
        x-descriptors: []
      version: v1alpha1
    - description: Resizes one workload, by a schedule, by its load, or by both.
      displayName: ElasticScaler
      kind: ElasticScaler
      name: elasticscalers.elasticscaler.io
      specDescriptors:
      - description: "With a MetricsTrigger: a schedule that the count never goes below."
        displayName: Floor
        path: floor
        x-descriptors: []
      - description: The most replicas, whatever a schedule says.
        displayName: Max Replicas
        path: maxReplicas
        x-descriptors: []
      - description: The fewest replicas. It may be 0.
        displayName: Min Replicas
        path: minReplicas
        x-descriptors: []
      - description: >-
          Starts pods ahead of a scheduled or a daily rise, so that they serve when it
          comes.
        displayName: Prewarm
        path: prewarm
        x-descriptors: []
      - description: The workload. With a StateTrigger it is the Tidal, which names the workload.
        displayName: Target Ref
        path: targetRef
        x-descriptors: []
      - description: What decides the count.
        displayName: Trigger
        path: trigger
        x-descriptors: []
      statusDescriptors:
      - description: "`Ready` has the first cause found. `Validated`, `MetricsPipeline` and `ScalingCalculated` give the parts. `ScalingLimited` and `FieldsIgnored` appear when they apply."
        displayName: Conditions
        path: conditions
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.conditions
      - description: >-
          The count in its spec. For a ResourceScalingGroup, that is groups or the
          leader's replicas.
        displayName: Current Replicas
        path: currentReplicas
        x-descriptors: []
      - description: The count that the scaler wants.
        displayName: Desired Replicas
        path: desiredReplicas
        x-descriptors: []
      - description: The last change of count, with the numbers behind it.
        displayName: Last Decision
        path: lastDecision
        x-descriptors: []
      - description: When that was.
        displayName: Last Scale Time
        path: lastScaleTime
        x-descriptors: []
      - description: When this status last changed. A scaler with nothing to do writes nothing.
        displayName: Last Sync Time
        path: lastSyncTime
        x-descriptors: []
      - description: What Queue has learned of the load.
        displayName: Learned
        path: learned
        x-descriptors: []
      - description: The generation of the spec that this status describes.
        displayName: Observed Generation
        path: observedGeneration
        x-descriptors: []
      - description: "What else is wrong: at most one problem for each other part."
        displayName: Other Problems
        path: otherProblems
        x-descriptors: []
      - description: >-
          Why it is not ready, and the fix. Absent if nothing is wrong, as while it only
          needs time.
        displayName: Problem
        path: problem
        x-descriptors: []
      - description: "How long the target's pods take from creation to ready: the median of the newest five."
        displayName: Startup Seconds
        path: startupSeconds
        x-descriptors: []
      - description: The workload that is resized.
        displayName: Target
        path: target
        x-descriptors: []
      version: v1alpha1
    - description: >-
        Several workloads, such as prefill and decode, that grow and shrink together.
        Deleting it leaves them all running.
      displayName: ResourceScalingGroup
      kind: ResourceScalingGroup
      name: resourcescalinggroups.autoscaling.openfuyao.com
      specDescriptors:
      - description: How they are resized.
        displayName: Scaling Strategy
        path: scalingStrategy
        x-descriptors: []
      - description: >-
          From 1 to 32 workloads. None may be in another group, or have a scaler of its
          own.
        displayName: Target Resources
        path: targetResources
        x-descriptors: []
      statusDescriptors:
      - description: "`Ready` is true, with the reason `Reconciled`, when every workload has its count. It does not wait for pods."
        displayName: Conditions
        path: conditions
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.conditions
      - description: How many sets there are or, with `InplaceScaling`, the leader's count.
        displayName: Current Replicas
        path: currentReplicas
        x-descriptors: []
      - description: The count in the spec that was last carried out.
        displayName: Last Desired Replicas
        path: lastDesiredReplicas
        x-descriptors: []
      - description: The generation of the spec that this status describes.
        displayName: Observed Generation
        path: observedGeneration
        x-descriptors: []
      - description: "What else is wrong: at most one problem for each other part."
        displayName: Other Problems
        path: otherProblems
        x-descriptors: []
      - description: >-
          Together these select every pod of the group that takes requests. Scalers read
          them.
        displayName: Pod Selectors
        path: podSelectors
        x-descriptors: []
      - description: How many such pods one more replica brings.
        displayName: Pods Per Replica
        path: podsPerReplica
        x-descriptors: []
      - description: >-
          Why it is not ready, and the fix. Absent if nothing is wrong, as while it only
          needs time.
        displayName: Problem
        path: problem
        x-descriptors: []
      - description: Selects the pods of the first workload, or of the leader.
        displayName: Selector
        path: selector
        x-descriptors: []
      version: v1alpha1
    - description: >-
        Checks GPU nodes, and gives each a GPUNodeReport and the condition GPUReady. Of
        two policies that select a node, the older has it.
      displayName: GPUReadinessPolicy
      kind: GPUReadinessPolicy
      name: gpureadinesspolicies.aiinfra.example.com
      specDescriptors:
      - description: >-
          Runs a pod on one GPU of each node, once for each boot and driver. `{}` turns
          it on.
        displayName: Cuda Test
        path: cudaTest
        x-descriptors: []
      - description: The pods of a device plugin that Slipway does not know by their labels.
        displayName: Device Plugin Selector
        path: devicePluginSelector
        x-descriptors: []
      - description: >-
          Runs `dcgmi diag` on a new node, after a repair and at a recheck, once all of
          its GPUs are idle. `{}` turns it on.
        displayName: Diagnostics
        path: diagnostics
        x-descriptors: []
      - description: >-
          No taint is added past this many nodes, or this share of them, rounded up.
          `20%` by default.
        displayName: Max Tainted
        path: maxTainted
        x-descriptors: []
      - description: "`Report` only tells. `Enforce` also taints a node until it has passed, after a reboot or a change of driver, and when it fails."
        displayName: Mode
        path: mode
        x-descriptors: []
      - description: >-
          By default, every node with a GPU resource or label, or on which the agent
          finds a GPU. The agent then runs on every Linux node.
        displayName: Node Selector
        path: nodeSelector
        x-descriptors: []
      - description: Repairs a faulty node without a person. Off by default, and `{}` is a dry run.
        displayName: Repair
        path: repair
        x-descriptors: []
      - description: What a node must have, beyond working.
        displayName: Require
        path: require
        x-descriptors: []
      - description: >-
          Extended resources that count as accelerators besides the built-in ones, such
          as `habana.ai/gaudi`.
        displayName: Resource Names
        path: resourceNames
        x-descriptors: []
      - description: Links that are not checked.
        displayName: Skip
        path: skip
        x-descriptors: []
      - description: >-
          How long a node that is new, has rebooted or has a new driver may take before a
          failure counts. `10m` by default.
        displayName: Startup Grace
        path: startupGrace
        x-descriptors: []
      - description: The taint of `Enforce`. Its effect is always `NoSchedule`.
        displayName: Taint
        path: taint
        x-descriptors: []
      - description: Changes which of NVIDIA's error codes fail a node.
        displayName: Xids
        path: xids
        x-descriptors: []
      statusDescriptors:
      - description: "`Ready` is about the policy, not its nodes. `Enforcing` says whether taints are being added, and `AgentDeployed` whether hosts are read."
        displayName: Conditions
        path: conditions
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.conditions
      - description: Its nodes, by verdict.
        displayName: Nodes
        path: nodes
        x-descriptors: []
      - description: The generation of the spec that this status describes.
        displayName: Observed Generation
        path: observedGeneration
        x-descriptors: []
      - description: "What else is wrong: at most one problem for each other part."
        displayName: Other Problems
        path: otherProblems
        x-descriptors: []
      - description: >-
          Why it is not ready, and the fix. Absent if nothing is wrong, as while it only
          needs time.
        displayName: Problem
        path: problem
        x-descriptors: []
      version: v1alpha1
    - description: >-
        Whether the node of this name can run GPU work and, if not, the first broken
        link, the evidence and the fix.
      displayName: GPUNodeReport
      kind: GPUNodeReport
      name: gpunodereports.aiinfra.example.com
      specDescriptors: []
      statusDescriptors:
      - description: All nine links, in order.
        displayName: Checks
        path: checks
        x-descriptors: []
      - description: "`Ready` has the cause and the fix. `Enforcing` appears when a taint is called for but withheld."
        displayName: Conditions
        path: conditions
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.conditions
      - description: The newest CUDA that the driver supports.
        displayName: Cuda Version
        path: cudaVersion
        x-descriptors: []
      - description: The driver's version.
        displayName: Driver Version
        path: driverVersion
        x-descriptors: []
      - description: The first link that fails.
        displayName: First Failure
        path: firstFailure
        x-descriptors: []
      - description: As `nvidia-smi` lists them.
        displayName: Gpus
        path: gpus
        x-descriptors: []
      - description: The generation of the spec that this status describes.
        displayName: Observed Generation
        path: observedGeneration
        x-descriptors: []
      - description: "What else is wrong: at most one problem for each other part."
        displayName: Other Problems
        path: otherProblems
        x-descriptors: []
      - description: The GPUReadinessPolicy that has the node.
        displayName: Policy
        path: policy
        x-descriptors: []
      - description: >-
          Why it is not ready, and the fix. Absent if nothing is wrong, as while it only
          needs time.
        displayName: Problem
        path: problem
        x-descriptors: []
      - description: What the controller needs in order to carry on after a restart.
        displayName: Progress
        path: progress
        x-descriptors: []
      - description: No link fails, and none is unknown.
        displayName: Ready
        path: ready
        x-descriptors: []
      - description: The reason for the verdict.
        displayName: Reason
        path: reason
        x-descriptors: []
      - description: The repair that is planned, under way or over, if the policy has `repair`.
        displayName: Repair
        path: repair
        x-descriptors: []
      - description: What the node offers to pods, by resource name or DRA driver.
        displayName: Resources
        path: resources
        x-descriptors: []
      - description: The container runtime, and how GPUs get into its containers.
        displayName: Runtime
        path: runtime
        x-descriptors: []
      - description: It has the policy's taint.
        displayName: Tainted
        path: tainted
        x-descriptors: []
      - description: The boot and the driver with which the node last passed.
        displayName: Validated
        path: validated
        x-descriptors: []
      - description: "The status of the Node's condition GPUReady: `True`, `False` or `Unknown`."
        displayName: Verdict
        path: verdict
        x-descriptors: []
      - description: NVIDIA's error codes since the last boot or recheck.
        displayName: Xids
        path: xids
        x-descriptors: []
      version: v1alpha1
  description: |
    Slipway takes you from a bare GPU node to an autoscaled, OpenAI-compatible vLLM endpoint, and names the cause and the fix when it is not serving.

    - A **VLLMService** serves one model, and updates it without cutting a stream.
    - A **ModelGateway** gives many models and teams one URL, with keys, budgets and usage.
    - An **InferNexService** runs a whole stack: prefill and decode, a router, Mooncake.
    - An **ElasticScaler**, a **Tidal** and a **ResourceScalingGroup** scale by load, by the clock and by role.
    - A **GPUReadinessPolicy** tells whether each GPU node is ready, and can keep work off it until it is.

    ### Before you install

    Two operators cannot own one CRD, so remove InferNex Bridge first, and keep its CRDs.

    Node agents run in the operator's namespace, and only once there is a GPUReadinessPolicy. They are privileged, so the namespace must admit that.

    ### After you remove it

    Your models keep serving. Run `slipway gpu release` to lift any taints and finalizers.
  displayName: Slipway
  icon:
  - base64data: >-
      PHN2ZyB4bWxucz0iaHR0cDovL3d3dy53My5vcmcvMjAwMC9zdmciIHZpZXdCb3g9IjAgMCA2NCA2NCI+PHJlY3Qgd2lkdGg9IjY0IiBoZWlnaHQ9IjY0IiByeD0iMTIiIGZpbGw9IiMxMjMyNGEiLz48cGF0aCBkPSJNNiAzNGw1MiAxOHY0SDZ6IiBmaWxsPSIjZTBhMDQwIi8+PHBhdGggZD0iTTEyIDIwbDQyIDE0LTEwIDEwLTI5LTEweiIgZmlsbD0iI2ZmZiIvPjxwYXRoIGQ9Ik0yMiAxNWwxMiA0LTIgNi0xMi00eiIgZmlsbD0iIzhmZDBmMCIvPjwvc3ZnPgo=
    mediatype: image/svg+xml
  install:
    spec:
      clusterPermissions:
      - rules:
        - apiGroups:
          - ""
          resources:
          - configmaps
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - ""
          resources:
          - events
          verbs:
          - create
          - get
          - list
        - apiGroups:
          - ""
          resources:
          - nodes
          verbs:
          - get
          - list
        - apiGroups:
          - ""
          resources:
          - persistentvolumeclaims
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - ""
          resources:
          - pods
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - ""
          resources:
          - pods/log
          verbs:
          - get
        - apiGroups:
          - ""
          resources:
          - serviceaccounts
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - ""
          resources:
          - services
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - aiinfra.example.com
          resources:
          - modelgateways
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - aiinfra.example.com
          resources:
          - modelgateways/finalizers
          verbs:
          - update
        - apiGroups:
          - aiinfra.example.com
          resources:
          - modelgateways/status
          verbs:
          - patch
        - apiGroups:
          - aiinfra.example.com
          resources:
          - vllmservices
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - aiinfra.example.com
          resources:
          - vllmservices/finalizers
          verbs:
          - update
        - apiGroups:
          - aiinfra.example.com
          resources:
          - vllmservices/status
          verbs:
          - patch
        - apiGroups:
          - apiextensions.k8s.io
          resourceNames:
          - gateways.gateway.networking.k8s.io
          - httproutes.gateway.networking.k8s.io
          - infernexservices.infernex.infernex.io
          - leaderworkersets.leaderworkerset.x-k8s.io
          - modelgateways.aiinfra.example.com
          - prometheusrules.monitoring.coreos.com
          - resourceclaims.resource.k8s.io
          - resourceclaimtemplates.resource.k8s.io
          - servicemonitors.monitoring.coreos.com
          - vllmservices.aiinfra.example.com
          resources:
          - customresourcedefinitions
          verbs:
          - list
          - watch
        - apiGroups:
          - apps
          resources:
          - controllerrevisions
          verbs:
          - create
          - delete
          - get
          - list
          - patch
        - apiGroups:
          - apps
          resources:
          - deployments
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - apps
          resources:
          - replicasets
          verbs:
          - get
          - list
        - apiGroups:
          - autoscaling
          resources:
          - horizontalpodautoscalers
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - gateway.networking.k8s.io
          resources:
          - gateways
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - gateway.networking.k8s.io
          resources:
          - httproutes
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - infernex.infernex.io
          resources:
          - infernexservices
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - leaderworkerset.x-k8s.io
          resources:
          - leaderworkersets
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - monitoring.coreos.com
          resources:
          - prometheusrules
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - monitoring.coreos.com
          resources:
          - servicemonitors
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - networking.k8s.io
          resources:
          - networkpolicies
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - policy
          resources:
          - poddisruptionbudgets
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - rbac.authorization.k8s.io
          resources:
          - rolebindings
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - rbac.authorization.k8s.io
          resources:
          - roles
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - resource.k8s.io
          resources:
          - resourceclaims
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - resource.k8s.io
          resources:
          - resourceclaimtemplates
          verbs:
          - get
          - list
          - watch
        serviceAccountName: vllm-controller
      - rules:
        - apiGroups:
          - ""
          resources:
          - configmaps
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - ""
          resources:
          - events
          verbs:
          - create
          - get
          - list
        - apiGroups:
          - ""
          resources:
          - nodes
          verbs:
          - get
          - list
        - apiGroups:
          - ""
          resources:
          - persistentvolumeclaims
          verbs:
          - get
        - apiGroups:
          - ""
          resources:
          - pods
          verbs:
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - ""
          resources:
          - pods/log
          verbs:
          - get
        - apiGroups:
          - ""
          resources:
          - pods/status
          verbs:
          - get
        - apiGroups:
          - ""
          resources:
          - serviceaccounts
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - ""
          resources:
          - services
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - "*"
          resources:
          - "*/scale"
          verbs:
          - get
          - patch
        - apiGroups:
          - aiinfra.example.com
          resources:
          - modelgateways
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - aiinfra.example.com
          resources:
          - vllmservices
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - apiextensions.k8s.io
          resourceNames:
          - elasticscalers.elasticscaler.io
          - envoyproxies.gateway.envoyproxy.io
          - gatewayclasses.gateway.networking.k8s.io
          - gateways.gateway.networking.k8s.io
          - httproutes.gateway.networking.k8s.io
          - inferencepools.inference.networking.k8s.io
          - infernexserviceconfigs.infernex.infernex.io
          - infernexservices.infernex.infernex.io
          - leaderworkersets.leaderworkerset.x-k8s.io
          - llminferenceserviceconfigs.serving.kserve.io
          - llminferenceservices.serving.kserve.io
          - modelgateways.aiinfra.example.com
          - prometheusrules.monitoring.coreos.com
          - resourceclaims.resource.k8s.io
          - resourceclaimtemplates.resource.k8s.io
          - resourcescalinggroups.autoscaling.openfuyao.com
          - rolebasedgroups.workloads.x-k8s.io
          - rolebasedgroupscalingadapters.workloads.x-k8s.io
          - servicemonitors.monitoring.coreos.com
          - tidals.tidal.io
          - vllmservices.aiinfra.example.com
          resources:
          - customresourcedefinitions
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - apps
          resources:
          - controllerrevisions
          verbs:
          - create
          - delete
          - get
          - list
        - apiGroups:
          - apps
          resources:
          - daemonsets
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - apps
          resources:
          - deployments
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - apps
          resources:
          - replicasets
          verbs:
          - get
          - list
        - apiGroups:
          - apps
          resources:
          - statefulsets
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - autoscaling
          resources:
          - horizontalpodautoscalers
          verbs:
          - delete
          - get
          - list
          - watch
        - apiGroups:
          - autoscaling.openfuyao.com
          resources:
          - resourcescalinggroups
          verbs:
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - autoscaling.openfuyao.com
          resources:
          - resourcescalinggroups/finalizers
          verbs:
          - update
        - apiGroups:
          - autoscaling.openfuyao.com
          resources:
          - resourcescalinggroups/status
          verbs:
          - patch
        - apiGroups:
          - coordination.k8s.io
          resources:
          - leases
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - update
          - watch
        - apiGroups:
          - custom.metrics.k8s.io
          resources:
          - "*"
          verbs:
          - get
          - list
        - apiGroups:
          - discovery.k8s.io
          resources:
          - endpointslices
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - elasticscaler.io
          resources:
          - elasticscalers
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - elasticscaler.io
          resources:
          - elasticscalers/finalizers
          verbs:
          - update
        - apiGroups:
          - elasticscaler.io
          resources:
          - elasticscalers/status
          verbs:
          - patch
        - apiGroups:
          - external.metrics.k8s.io
          resources:
          - "*"
          verbs:
          - get
          - list
        - apiGroups:
          - gateway.envoyproxy.io
          resources:
          - envoyproxies
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - gateway.networking.k8s.io
          resources:
          - gatewayclasses
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - gateway.networking.k8s.io
          resources:
          - gateways
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - gateway.networking.k8s.io
          resources:
          - httproutes
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - inference.networking.k8s.io
          resources:
          - inferencemodels
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - inference.networking.k8s.io
          resources:
          - inferenceobjectives
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - inference.networking.k8s.io
          resources:
          - inferencepools
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - inference.networking.x-k8s.io
          resources:
          - inferencemodelrewrites
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - inference.networking.x-k8s.io
          resources:
          - inferencemodels
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - inference.networking.x-k8s.io
          resources:
          - inferenceobjectives
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - inference.networking.x-k8s.io
          resources:
          - inferencepoolimports
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - inference.networking.x-k8s.io
          resources:
          - inferencepools
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - infernex.infernex.io
          resources:
          - infernexserviceconfigs
          verbs:
          - create
          - get
          - list
          - watch
        - apiGroups:
          - infernex.infernex.io
          resources:
          - infernexservices
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - infernex.infernex.io
          resources:
          - infernexservices/finalizers
          verbs:
          - update
        - apiGroups:
          - infernex.infernex.io
          resources:
          - infernexservices/status
          verbs:
          - patch
        - apiGroups:
          - leaderworkerset.x-k8s.io
          resources:
          - leaderworkersets
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - metrics.k8s.io
          resources:
          - "*"
          verbs:
          - get
          - list
        - apiGroups:
          - monitoring.coreos.com
          resources:
          - prometheusrules
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - monitoring.coreos.com
          resources:
          - servicemonitors
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - policy
          resources:
          - poddisruptionbudgets
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - rbac.authorization.k8s.io
          resources:
          - rolebindings
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - rbac.authorization.k8s.io
          resources:
          - roles
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - resource.k8s.io
          resources:
          - resourceclaims
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - resource.k8s.io
          resources:
          - resourceclaimtemplates
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - serving.kserve.io
          resources:
          - llminferenceserviceconfigs
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - serving.kserve.io
          resources:
          - llminferenceservices
          verbs:
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - serving.kserve.io
          resources:
          - llminferenceservices/finalizers
          verbs:
          - update
        - apiGroups:
          - serving.kserve.io
          resources:
          - llminferenceservices/status
          verbs:
          - patch
        - apiGroups:
          - tidal.io
          resources:
          - tidals
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - tidal.io
          resources:
          - tidals/finalizers
          verbs:
          - update
        - apiGroups:
          - tidal.io
          resources:
          - tidals/status
          verbs:
          - patch
        - apiGroups:
          - workloads.x-k8s.io
          resources:
          - rolebasedgroups
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - workloads.x-k8s.io
          resources:
          - rolebasedgroupscalingadapters
          verbs:
          - get
          - list
          - watch
        serviceAccountName: infernex-controller
      - rules:
        - apiGroups:
          - ""
          resources:
          - events
          verbs:
          - create
          - get
          - list
          - watch
        - apiGroups:
          - ""
          resources:
          - nodes
          verbs:
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - ""
          resources:
          - nodes/status
          verbs:
          - patch
        - apiGroups:
          - ""
          resources:
          - pods
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - ""
          resources:
          - pods/eviction
          verbs:
          - create
        - apiGroups:
          - ""
          resources:
          - pods/log
          verbs:
          - get
        - apiGroups:
          - aiinfra.example.com
          resources:
          - gpunodereports
          verbs:
          - create
          - delete
          - get
          - list
          - watch
        - apiGroups:
          - aiinfra.example.com
          resources:
          - gpunodereports/finalizers
          verbs:
          - update
        - apiGroups:
          - aiinfra.example.com
          resources:
          - gpunodereports/status
          verbs:
          - patch
        - apiGroups:
          - aiinfra.example.com
          resources:
          - gpureadinesspolicies
          verbs:
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - aiinfra.example.com
          resources:
          - gpureadinesspolicies/finalizers
          verbs:
          - update
        - apiGroups:
          - aiinfra.example.com
          resources:
          - gpureadinesspolicies/status
          verbs:
          - patch
        - apiGroups:
          - apiextensions.k8s.io
          resourceNames:
          - clusterpolicies.nvidia.com
          - deviceclasses.resource.k8s.io
          - gpunodereports.aiinfra.example.com
          - gpureadinesspolicies.aiinfra.example.com
          - nodehealthchecks.remediation.medik8s.io
          - resourceslices.resource.k8s.io
          resources:
          - customresourcedefinitions
          verbs:
          - list
          - watch
        - apiGroups:
          - apps
          resources:
          - daemonsets
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - apps
          resources:
          - deployments
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - authentication.k8s.io
          resources:
          - tokenreviews
          verbs:
          - create
        - apiGroups:
          - node.k8s.io
          resources:
          - runtimeclasses
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - nvidia.com
          resources:
          - clusterpolicies
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - remediation.medik8s.io
          resources:
          - nodehealthchecks
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - resource.k8s.io
          resources:
          - deviceclasses
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - resource.k8s.io
          resources:
          - resourceslices
          verbs:
          - get
          - list
          - watch
        serviceAccountName: gpu-controller
      deployments:
      - label:
          app.kubernetes.io/name: vllm-controller
          app.kubernetes.io/part-of: slipway
        name: vllm-controller
        spec:
          replicas: 1
          selector:
            matchLabels:
              app.kubernetes.io/name: vllm-controller
              app.kubernetes.io/part-of: slipway
          template:
            metadata:
              labels:
                app.kubernetes.io/name: vllm-controller
                app.kubernetes.io/part-of: slipway
            spec:
              containers:
              - args:
                - --admin-addr=:8081
                - --log-format=json
                env:
                - name: POD_NAMESPACE
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.namespace
                - name: RELATED_IMAGE_ROUTER
                  value: slipway/slipway-router:0.1.0
                - name: RELATED_IMAGE_STORE
                  value: docker.io/valkey/valkey:9.1.0
                image: slipway/vllm-controller:0.1.0
                livenessProbe:
                  httpGet:
                    path: /healthz
                    port: admin
                  timeoutSeconds: 5
                name: controller
                ports:
                - containerPort: 8081
                  name: admin
                readinessProbe:
                  httpGet:
                    path: /readyz
                    port: admin
                  timeoutSeconds: 5
                resources:
                  limits:
                    memory: 256Mi
                  requests:
                    cpu: 20m
                    memory: 32Mi
                securityContext:
                  allowPrivilegeEscalation: false
                  capabilities:
                    drop:
                    - ALL
                  readOnlyRootFilesystem: true
                terminationMessagePolicy: FallbackToLogsOnError
              nodeSelector:
                kubernetes.io/os: linux
              securityContext:
                runAsNonRoot: true
                seccompProfile:
                  type: RuntimeDefault
              serviceAccountName: vllm-controller
      - label:
          app.kubernetes.io/name: infernex-controller
          app.kubernetes.io/part-of: slipway
        name: infernex-controller
        spec:
          replicas: 1
          selector:
            matchLabels:
              app.kubernetes.io/name: infernex-controller
              app.kubernetes.io/part-of: slipway
          template:
            metadata:
              labels:
                app.kubernetes.io/name: infernex-controller
                app.kubernetes.io/part-of: slipway
            spec:
              containers:
              - args:
                - --admin-addr=:8081
                - --log-format=json
                - --webhook-addr=:9443
                - --webhook-cert-dir=/tmp/k8s-webhook-server/serving-certs
                env:
                - name: POD_NAMESPACE
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.namespace
                - name: RELATED_IMAGE_ROUTER
                  value: slipway/slipway-router:0.1.0
                - name: RELATED_IMAGE_CACHE_INDEXER
                  value: cr.openfuyao.cn/openfuyao/cache-indexer:26.6.0
                - name: RELATED_IMAGE_MOONCAKE_MASTER
                  value: hub.oepkgs.net/openfuyao/ascend/vllm-ascend:v0.18.0
                - name: RELATED_IMAGE_MOONCAKE_METADATA
                  value: hub.oepkgs.net/openfuyao/redis:8.6.1
                - name: RELATED_IMAGE_HARDWARE_MONITOR
                  value: cr.openfuyao.cn/openfuyao/eagle-eye-hardware-monitor:26.6.0
                - name: RELATED_IMAGE_HARDWARE_DIAGNOSIS
                  value: cr.openfuyao.cn/openfuyao/eagle-eye-hardware-diagnosis:26.6.0
                - name: RELATED_IMAGE_NETWORK_EXPORTER
                  value: cr.openfuyao.cn/openfuyao/eagle-eye-network-performance-exporter:26.6.0
                - name: RELATED_IMAGE_BUSYBOX
                  value: busybox:1.36.1
                image: slipway/infernex-controller:0.1.0
                livenessProbe:
                  httpGet:
                    path: /healthz
                    port: admin
                  timeoutSeconds: 5
                name: controller
                ports:
                - containerPort: 8081
                  name: admin
                - containerPort: 9443
                  name: webhook
                readinessProbe:
                  httpGet:
                    path: /readyz
                    port: admin
                  timeoutSeconds: 5
                resources:
                  limits:
                    memory: 256Mi
                  requests:
                    cpu: 20m
                    memory: 32Mi
                securityContext:
                  allowPrivilegeEscalation: false
                  capabilities:
                    drop:
                    - ALL
                  readOnlyRootFilesystem: true
                terminationMessagePolicy: FallbackToLogsOnError
              nodeSelector:
                kubernetes.io/os: linux
              securityContext:
                runAsNonRoot: true
                seccompProfile:
                  type: RuntimeDefault
              serviceAccountName: infernex-controller
      - label:
          app.kubernetes.io/name: gpu-controller
          app.kubernetes.io/part-of: slipway
        name: gpu-controller
        spec:
          replicas: 1
          selector:
            matchLabels:
              app.kubernetes.io/name: gpu-controller
              app.kubernetes.io/part-of: slipway
          template:
            metadata:
              labels:
                app.kubernetes.io/name: gpu-controller
                app.kubernetes.io/part-of: slipway
            spec:
              containers:
              - args:
                - --admin-addr=:8081
                - --log-format=json
                - --intake-service=gpu-controller.$(POD_NAMESPACE).svc:8443
                - --agent-namespace=$(POD_NAMESPACE)
                env:
                - name: POD_NAMESPACE
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.namespace
                - name: RELATED_IMAGE_GPU_AGENT
                  value: slipway/gpu-agent:0.1.0
                - name: RELATED_IMAGE_CUDA_TEST
                  value: nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0
                image: slipway/gpu-controller:0.1.0
                livenessProbe:
                  httpGet:
                    path: /healthz
                    port: admin
                  timeoutSeconds: 5
                name: controller
                ports:
                - containerPort: 8081
                  name: admin
                - containerPort: 8443
                  name: intake
                readinessProbe:
                  httpGet:
                    path: /readyz
                    port: admin
                  timeoutSeconds: 5
                resources:
                  limits:
                    memory: 256Mi
                  requests:
                    cpu: 20m
                    memory: 32Mi
                securityContext:
                  allowPrivilegeEscalation: false
                  capabilities:
                    drop:
                    - ALL
                  readOnlyRootFilesystem: true
                terminationMessagePolicy: FallbackToLogsOnError
              nodeSelector:
                kubernetes.io/os: linux
              securityContext:
                runAsNonRoot: true
                seccompProfile:
                  type: RuntimeDefault
              serviceAccountName: gpu-controller
              tolerations:
              - key: aiinfra.example.com/gpu-not-ready
                operator: Exists
      permissions:
      - rules:
        - apiGroups:
          - coordination.k8s.io
          resources:
          - leases
          verbs:
          - create
        - apiGroups:
          - coordination.k8s.io
          resourceNames:
          - vllm-controller
          resources:
          - leases
          verbs:
          - get
          - update
        serviceAccountName: vllm-controller
      - rules:
        - apiGroups:
          - coordination.k8s.io
          resources:
          - leases
          verbs:
          - create
        - apiGroups:
          - coordination.k8s.io
          resourceNames:
          - infernex-controller
          resources:
          - leases
          verbs:
          - get
          - update
        serviceAccountName: infernex-controller
      - rules:
        - apiGroups:
          - coordination.k8s.io
          resources:
          - leases
          verbs:
          - create
        - apiGroups:
          - coordination.k8s.io
          resourceNames:
          - gpu-controller
          resources:
          - leases
          verbs:
          - get
          - update
        - apiGroups:
          - ""
          resources:
          - pods
          verbs:
          - create
          - delete
        - apiGroups:
          - ""
          resources:
          - secrets
          verbs:
          - create
          - get
          - list
        - apiGroups:
          - apps
          resources:
          - daemonsets
          verbs:
          - create
          - delete
          - patch
        serviceAccountName: gpu-controller
    strategy: deployment
  installModes:
  - supported: false
    type: OwnNamespace
  - supported: false
    type: SingleNamespace
  - supported: false
    type: MultiNamespace
  - supported: true
    type: AllNamespaces
  keywords:
  - vllm
  - llm
  - inference
  - gpu
  - autoscaling
  maturity: alpha
  minKubeVersion: "1.25.0"
  provider:
    name: Slipway
  relatedImages:
  - image: slipway/vllm-controller:0.1.0
    name: vllm-controller
  - image: slipway/slipway-router:0.1.0
    name: router
  - image: docker.io/valkey/valkey:9.1.0
    name: store
  - image: slipway/infernex-controller:0.1.0
    name: infernex-controller
  - image: cr.openfuyao.cn/openfuyao/cache-indexer:26.6.0
    name: cache-indexer
  - image: hub.oepkgs.net/openfuyao/ascend/vllm-ascend:v0.18.0
    name: mooncake-master
  - image: hub.oepkgs.net/openfuyao/redis:8.6.1
    name: mooncake-metadata
  - image: cr.openfuyao.cn/openfuyao/eagle-eye-hardware-monitor:26.6.0
    name: hardware-monitor
  - image: cr.openfuyao.cn/openfuyao/eagle-eye-hardware-diagnosis:26.6.0
    name: hardware-diagnosis
  - image: cr.openfuyao.cn/openfuyao/eagle-eye-network-performance-exporter:26.6.0
    name: network-exporter
  - image: busybox:1.36.1
    name: busybox
  - image: slipway/gpu-controller:0.1.0
    name: gpu-controller
  - image: slipway/gpu-agent:0.1.0
    name: gpu-agent
  - image: nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0
    name: cuda-test
  version: "0.1.0"
  webhookdefinitions:
  - admissionReviewVersions:
    - v1
    containerPort: 443
    deploymentName: infernex-controller
    failurePolicy: Ignore
    generateName: llminferenceservices.slipway.aiinfra.example.com
    objectSelector:
      matchLabels:
        infernex.io/runtime: "true"
    rules:
    - apiGroups:
      - serving.kserve.io
      apiVersions:
      - v1alpha2
      operations:
      - CREATE
      - UPDATE
      resources:
      - llminferenceservices
      - llminferenceservices/status
    sideEffects: None
    targetPort: 9443
    timeoutSeconds: 5
    type: MutatingAdmissionWebhook
    webhookPath: /mutate-serving-kserve-io-v1alpha1-llminferenceservice
  - admissionReviewVersions:
    - v1
    containerPort: 443
    deploymentName: infernex-controller
    failurePolicy: Ignore
    generateName: infernexservices.slipway.aiinfra.example.com
    rules:
    - apiGroups:
      - infernex.infernex.io
      apiVersions:
      - v1alpha1
      operations:
      - CREATE
      - UPDATE
      resources:
      - infernexservices
    sideEffects: None
    targetPort: 9443
    timeoutSeconds: 5
    type: ValidatingAdmissionWebhook
    webhookPath: /validate-infernex-infernex-io-v1alpha1-infernexservice
  - admissionReviewVersions:
    - v1
    containerPort: 443
    deploymentName: infernex-controller
    failurePolicy: Ignore
    generateName: infernexserviceconfigs.slipway.aiinfra.example.com
    rules:
    - apiGroups:
      - infernex.infernex.io
      apiVersions:
      - v1alpha1
      operations:
      - CREATE
      - UPDATE
      resources:
      - infernexserviceconfigs
    sideEffects: None
    targetPort: 9443
    timeoutSeconds: 5
    type: ValidatingAdmissionWebhook
    webhookPath: /validate-infernex-infernex-io-v1alpha1-infernexserviceconfig
