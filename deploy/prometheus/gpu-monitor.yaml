apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: slipway-gpu
  namespace: slipway-system
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gpu-controller}
  podMetricsEndpoints:
    - {port: admin, honorLabels: true}
