# Written by `cargo xtask gen-manifests`. Do not edit.
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/name: infernex-controller
    app.kubernetes.io/part-of: slipway
  name: infernex-controller
  namespace: slipway-system
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: infernex-controller
      app.kubernetes.io/part-of: slipway
  template:
    metadata:
      labels:
        app.kubernetes.io/name: infernex-controller
        app.kubernetes.io/part-of: slipway
    spec:
      containers:
      - args:
        - --admin-addr=:8081
        - --log-format=json
        - --webhook-addr=:9443
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: RELATED_IMAGE_ROUTER
          value: slipway/slipway-router:0.1.0
        - name: RELATED_IMAGE_CACHE_INDEXER
          value: cr.openfuyao.cn/openfuyao/cache-indexer:26.6.0
        - name: RELATED_IMAGE_MOONCAKE_MASTER
          value: hub.oepkgs.net/openfuyao/ascend/vllm-ascend:v0.18.0
        - name: RELATED_IMAGE_MOONCAKE_METADATA
          value: hub.oepkgs.net/openfuyao/redis:8.6.1
        - name: RELATED_IMAGE_HARDWARE_MONITOR
          value: cr.openfuyao.cn/openfuyao/eagle-eye-hardware-monitor:26.6.0
        - name: RELATED_IMAGE_HARDWARE_DIAGNOSIS
          value: cr.openfuyao.cn/openfuyao/eagle-eye-hardware-diagnosis:26.6.0
        - name: RELATED_IMAGE_NETWORK_EXPORTER
          value: cr.openfuyao.cn/openfuyao/eagle-eye-network-performance-exporter:26.6.0
        - name: RELATED_IMAGE_BUSYBOX
          value: busybox:1.36.1
        image: slipway/infernex-controller:0.1.0
        livenessProbe:
          httpGet:
            path: /healthz
            port: admin
          timeoutSeconds: 5
        name: controller
        ports:
        - containerPort: 8081
          name: admin
        - containerPort: 9443
          name: webhook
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
      serviceAccountName: infernex-controller
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/name: infernex-controller
    app.kubernetes.io/part-of: slipway
  name: infernex-controller
  namespace: slipway-system
spec:
  ports:
  - name: webhook
    port: 443
    targetPort: webhook
  selector:
    app.kubernetes.io/name: infernex-controller
    app.kubernetes.io/part-of: slipway
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: slipway-infernex-controller
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: infernex-controller
      namespace: slipway-system
      path: /mutate-serving-kserve-io-v1alpha1-llminferenceservice
  failurePolicy: Ignore
  name: llminferenceservices.slipway.aiinfra.example.com
  objectSelector:
    matchLabels:
      infernex.io/runtime: "true"
  rules:
  - apiGroups:
    - serving.kserve.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    - UPDATE
    resources:
    - llminferenceservices
    - llminferenceservices/status
  sideEffects: None
  timeoutSeconds: 5
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: slipway-infernex-controller
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: infernex-controller
      namespace: slipway-system
      path: /validate-infernex-infernex-io-v1alpha1-infernexservice
  failurePolicy: Ignore
  name: infernexservices.slipway.aiinfra.example.com
  rules:
  - apiGroups:
    - infernex.infernex.io
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - infernexservices
  sideEffects: None
  timeoutSeconds: 5
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: infernex-controller
      namespace: slipway-system
      path: /validate-infernex-infernex-io-v1alpha1-infernexserviceconfig
  failurePolicy: Ignore
  name: infernexserviceconfigs.slipway.aiinfra.example.com
  rules:
  - apiGroups:
    - infernex.infernex.io
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - infernexserviceconfigs
  sideEffects: None
  timeoutSeconds: 5
