# Written by `cargo xtask gen`. Do not edit.
apiVersion: v2
appVersion: "0.1.0"
description: Tells whether each GPU node is ready, and why not
kubeVersion: ">=1.25.0-0"
name: gpu-controller
version: "0.1.0"
