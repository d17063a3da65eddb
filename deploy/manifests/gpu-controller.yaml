# Written by `cargo xtask gen-manifests`. Do not edit.
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/name: gpu-controller
    app.kubernetes.io/part-of: slipway
  name: gpu-controller
  namespace: slipway-system
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: gpu-controller
      app.kubernetes.io/part-of: slipway
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpu-controller
        app.kubernetes.io/part-of: slipway
    spec:
      containers:
      - args:
        - --admin-addr=:8081
        - --log-format=json
        - --intake-service=gpu-controller.$(POD_NAMESPACE).svc:8443
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: RELATED_IMAGE_GPU_AGENT
          value: slipway/gpu-agent:0.1.0
        - name: RELATED_IMAGE_CUDA_TEST
          value: nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0
        image: slipway/gpu-controller:0.1.0
        livenessProbe:
          httpGet:
            path: /healthz
            port: admin
          timeoutSeconds: 5
        name: controller
        ports:
        - containerPort: 8081
          name: admin
        - containerPort: 8443
          name: intake
        readinessProbe:
          httpGet:
            path: /readyz
            port: admin
          timeoutSeconds: 5
        resources:
          limits:
            memory: 256Mi
          requests:
            cpu: 20m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: gpu-controller
      tolerations:
      - key: aiinfra.example.com/gpu-not-ready
        operator: Exists
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/name: gpu-controller
    app.kubernetes.io/part-of: slipway
  name: gpu-controller
  namespace: slipway-system
spec:
  ports:
  - name: intake
    port: 8443
  selector:
    app.kubernetes.io/name: gpu-controller
    app.kubernetes.io/part-of: slipway
