# Written by `cargo xtask gen`. Do not edit.
apiVersion: v2
appVersion: "0.1.0"
description: Runs InferNexServices, and scales workloads by the clock and by their load
kubeVersion: ">=1.25.0-0"
name: infernex-controller
version: "0.1.0"
