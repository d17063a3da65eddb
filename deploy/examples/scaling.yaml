# Scales the VLLMService `qwen` by its load, and keeps six replicas warm through office hours.
apiVersion: elasticscaler.io/v1alpha1
kind: ElasticScaler
metadata:
  name: qwen
spec:
  targetRef: {apiVersion: aiinfra.example.com/v1alpha1, kind: VLLMService, name: qwen}
  minReplicas: 1
  maxReplicas: 16
  floor:
    tidalRef: {name: office-hours}
  trigger:
    type: MetricsTrigger
    metricsTrigger:
      scalingAlgorithm: Queue
      metrics:
        - type: Engine
          engine: {metricsName: requests, target: 6}
---
apiVersion: tidal.io/v1alpha1
kind: Tidal
metadata:
  name: office-hours
  labels: {elasticscaler.io/name: qwen, elasticscaler.io/namespace: default}
spec:
  targetRef: {apiVersion: aiinfra.example.com/v1alpha1, kind: VLLMService, name: qwen}
  triggers:
    times:
      rules:
        - {name: open, cron: "CRON_TZ=Europe/Berlin 0 0 8 * * 1-5", replicas: 6}
        - {name: close, cron: "CRON_TZ=Europe/Berlin 0 0 19 * * *", replicas: 1}
