# Written by `cargo xtask bundle`. Do not edit.
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/name: gpu-controller
    app.kubernetes.io/part-of: slipway
  name: gpu-controller
spec:
  ports:
  - name: intake
    port: 8443
  selector:
    app.kubernetes.io/name: gpu-controller
    app.kubernetes.io/part-of: slipway
