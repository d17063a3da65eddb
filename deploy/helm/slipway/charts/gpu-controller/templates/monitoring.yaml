{{- /* Written by `cargo xtask gen`. Do not edit. */}}
{{- if .Values.monitoring.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  labels: {{ merge (`{"app.kubernetes.io/name":"gpu-controller","app.kubernetes.io/part-of":"slipway"}` | fromJson) .Values.monitoring.labels | toJson }}
  name: gpu-controller
  namespace: {{ .Release.Namespace | toJson }}
spec:
  podMetricsEndpoints:
  - honorLabels: true
    port: admin
  selector:
    matchLabels:
      app.kubernetes.io/name: gpu-controller
      app.kubernetes.io/part-of: slipway
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  labels: {{ merge (`{"app.kubernetes.io/name":"gpu-controller","app.kubernetes.io/part-of":"slipway"}` | fromJson) .Values.monitoring.labels | toJson }}
  name: gpu-controller
  namespace: {{ .Release.Namespace | toJson }}
spec: {{ (.Files.Get "files/gpu-rules.yaml" | fromYaml).spec | toJson }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
data:
  slipway-gpu-controller.json: {{ .Files.Get "files/gpu-nodes.json" | toJson }}
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: gpu-controller-dashboard
    app.kubernetes.io/part-of: slipway
    grafana_dashboard: "1"
  name: gpu-controller-dashboard
  namespace: {{ .Release.Namespace | toJson }}
{{- end }}
