# Written by `cargo xtask bundle`. Do not edit.
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: gpu-agent
    app.kubernetes.io/part-of: slipway
  name: gpu-agent
