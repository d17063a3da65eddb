# Written by `cargo xtask gen`. Do not edit.
apiVersion: v2
appVersion: "0.1.0"
dependencies:
- condition: vllm-controller.enabled
  name: vllm-controller
  version: "0.1.0"
- condition: infernex-controller.enabled
  name: infernex-controller
  version: "0.1.0"
- condition: gpu-controller.enabled
  name: gpu-controller
  version: "0.1.0"
description: >-
  Operators that take a bare GPU node to an autoscaled, OpenAI-compatible vLLM
  endpoint
kubeVersion: ">=1.25.0-0"
name: slipway
version: "0.1.0"
