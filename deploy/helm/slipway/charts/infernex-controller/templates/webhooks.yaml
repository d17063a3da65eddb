{{- /* Written by `cargo xtask gen`. Do not edit. */}}
{{- if and (eq .Values.certificate.source "Secret") (not (and .Values.certificate.secretName .Values.certificate.caBundle)) }}
{{- fail "certificate.source is Secret, so set certificate.secretName and certificate.caBundle" }}
{{- end }}
{{- if and (not (eq .Values.certificate.source "Secret")) (or .Values.certificate.secretName .Values.certificate.caBundle) }}
{{- fail "certificate.secretName or certificate.caBundle is set, so set certificate.source to Secret" }}
{{- end }}
{{- if and (not (eq .Values.certificate.source "CertManager")) .Values.certificate.issuerRef }}
{{- fail "certificate.issuerRef is set, so set certificate.source to CertManager" }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  annotations: {{ ternary (dict "cert-manager.io/inject-ca-from" (printf "%s/infernex-controller" .Release.Namespace)) dict (eq .Values.certificate.source "CertManager") | toJson }}
  name: slipway-infernex-controller
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig: {{ merge (dict "service" (dict "namespace" .Release.Namespace "name" "infernex-controller" "path" "/mutate-serving-kserve-io-v1alpha1-llminferenceservice")) (ternary (dict "caBundle" (b64enc .Values.certificate.caBundle)) dict (eq .Values.certificate.source "Secret")) | toJson }}
  failurePolicy: Ignore
  name: llminferenceservices.slipway.aiinfra.example.com
  namespaceSelector: {{ ternary dict (dict "matchExpressions" (list (dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" .Values.watchNamespaces))) (empty .Values.watchNamespaces) | toJson }}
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
  annotations: {{ ternary (dict "cert-manager.io/inject-ca-from" (printf "%s/infernex-controller" .Release.Namespace)) dict (eq .Values.certificate.source "CertManager") | toJson }}
  name: slipway-infernex-controller
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig: {{ merge (dict "service" (dict "namespace" .Release.Namespace "name" "infernex-controller" "path" "/validate-infernex-infernex-io-v1alpha1-infernexservice")) (ternary (dict "caBundle" (b64enc .Values.certificate.caBundle)) dict (eq .Values.certificate.source "Secret")) | toJson }}
  failurePolicy: Ignore
  name: infernexservices.slipway.aiinfra.example.com
  namespaceSelector: {{ ternary dict (dict "matchExpressions" (list (dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" .Values.watchNamespaces))) (empty .Values.watchNamespaces) | toJson }}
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
  clientConfig: {{ merge (dict "service" (dict "namespace" .Release.Namespace "name" "infernex-controller" "path" "/validate-infernex-infernex-io-v1alpha1-infernexserviceconfig")) (ternary (dict "caBundle" (b64enc .Values.certificate.caBundle)) dict (eq .Values.certificate.source "Secret")) | toJson }}
  failurePolicy: Ignore
  name: infernexserviceconfigs.slipway.aiinfra.example.com
  namespaceSelector: {{ ternary dict (dict "matchExpressions" (list (dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" .Values.watchNamespaces))) (empty .Values.watchNamespaces) | toJson }}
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
{{- if (eq .Values.certificate.source "CertManager") }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  labels:
    app.kubernetes.io/name: infernex-controller
    app.kubernetes.io/part-of: slipway
  name: infernex-controller
  namespace: {{ .Release.Namespace | toJson }}
spec:
  dnsNames:
  - {{ printf "infernex-controller.%s.svc" .Release.Namespace | toJson }}
  issuerRef: {{ .Values.certificate.issuerRef | default (dict "name" "infernex-controller") | toJson }}
  secretName: infernex-controller-webhook-tls
{{- end }}
{{- if and (eq .Values.certificate.source "CertManager") (not .Values.certificate.issuerRef) }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  labels:
    app.kubernetes.io/name: infernex-controller
    app.kubernetes.io/part-of: slipway
  name: infernex-controller
  namespace: {{ .Release.Namespace | toJson }}
spec:
  selfSigned: {}
{{- end }}
