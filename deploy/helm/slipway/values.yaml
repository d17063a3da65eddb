# Written by `cargo xtask gen`. Do not edit.
global:
  # A prefix for Slipway's own images, such as `registry.example.org/team`.
  slipwayRegistry: ""
  # A mirror of every image, as `slipway images --mirror` fills it. It replaces each image's registry.
  imageRegistry: ""
  # Names of Secrets, in the release's namespace and in the agents'.
  imagePullSecrets: []
# Serves each VLLMService's model with vLLM. Its values are in charts/vllm-controller.
vllm-controller: {"enabled":true}
# Runs InferNexServices, and scales workloads by the clock and by their load. Its values are in charts/infernex-controller.
infernex-controller: {"enabled":true}
# Tells whether each GPU node is ready, and why not. Its values are in charts/gpu-controller.
gpu-controller: {"enabled":true}
