# Written by `cargo xtask gen`. Do not edit.
apiVersion: v2
appVersion: "0.1.0"
description: Serves each VLLMService's model with vLLM
kubeVersion: ">=1.25.0-0"
name: vllm-controller
version: "0.1.0"
