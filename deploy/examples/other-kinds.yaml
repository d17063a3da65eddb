# Reports on every GPU node, and taints none.
apiVersion: aiinfra.example.com/v1alpha1
kind: GPUReadinessPolicy
metadata:
  name: gpus
spec: {}
---
# For an InferNexService's baseRefs.
apiVersion: infernex.infernex.io/v1alpha1
kind: InferNexServiceConfig
metadata:
  name: engines-only
spec:
  components:
    cacheIndexer: {enabled: false}
    mooncake: {enabled: false}
---
# Keeps two decode engines of the InferNexService `qwen` for each prefill engine.
apiVersion: autoscaling.openfuyao.com/v1alpha1
kind: ResourceScalingGroup
metadata:
  name: qwen
spec:
  targetResources:
    - {name: prefill, resourceRef: {apiVersion: apps/v1, kind: Deployment, name: qwen-engine-pd-prefill}}
    - {name: decode, resourceRef: {apiVersion: apps/v1, kind: Deployment, name: qwen-engine-pd-decode}}
  scalingStrategy:
    type: InplaceScaling
    leaderFollowerConfig:
      leader: {resourceName: prefill, replicas: 1}
      follower: [{resourceName: decode, followRatio: 2}]
