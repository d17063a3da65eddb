# Every replica of gpu-controller exports the same series, so each rule takes their maximum.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: slipway-gpu
  namespace: slipway-system
spec:
  groups:
    - name: slipway-gpu
      rules:
        - alert: GPUNodeNotReady
          expr: max by (node, link, reason) (slipway_gpu_node_failure) == 1
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.node }} fails at {{ $labels.link }}: {{ $labels.reason }}"
            description: "Run slipway gpu nodes {{ $labels.node }} for the evidence and the fix."
        - alert: GPUNodeUnknown
          expr: max by (node, reason) (slipway_gpu_node_unknown{reason!="Starting"}) == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.node }} has no verdict: {{ $labels.reason }}"
        - alert: GPUTaintWithheld
          expr: count by (policy, reason) (max by (node, policy, reason) (slipway_gpu_node_taint_withheld)) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "The policy {{ $labels.policy }} leaves {{ $value }} nodes untainted that are not ready: {{ $labels.reason }}"
