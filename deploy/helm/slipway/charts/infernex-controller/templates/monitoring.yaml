{{- /* Written by `cargo xtask gen`. Do not edit. */}}
{{- if .Values.monitoring.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  labels: {{ merge (`{"app.kubernetes.io/name":"infernex-controller","app.kubernetes.io/part-of":"slipway"}` | fromJson) .Values.monitoring.labels | toJson }}
  name: infernex-controller
  namespace: {{ .Release.Namespace | toJson }}
spec:
  podMetricsEndpoints:
  - honorLabels: true
    port: admin
  selector:
    matchLabels:
      app.kubernetes.io/name: infernex-controller
      app.kubernetes.io/part-of: slipway
{{- end }}
