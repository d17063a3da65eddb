# Written by `cargo xtask bundle`. Do not edit.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: slipway-gpu-test
preemptionPolicy: Never
value: 0
