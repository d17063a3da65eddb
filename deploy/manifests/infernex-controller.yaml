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
