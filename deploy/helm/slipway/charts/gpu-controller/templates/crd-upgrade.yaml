{{- /* Written by `cargo xtask gen`. Do not edit. */}}
{{- if .Values.crds.upgrade }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: gpu-controller
    app.kubernetes.io/part-of: slipway
  name: slipway-gpu-controller-crds
rules:
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - gpureadinesspolicies.aiinfra.example.com
  - gpunodereports.aiinfra.example.com
  resources:
  - customresourcedefinitions
  verbs:
  - create
  - get
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: gpu-controller
    app.kubernetes.io/part-of: slipway
  name: slipway-gpu-controller-crds
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: slipway-gpu-controller-crds
subjects:
- kind: ServiceAccount
  name: gpu-controller
  namespace: {{ .Release.Namespace | toJson }}
---
apiVersion: v1
data: {{ include "slipway.crds" . | fromJson | toJson }}
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: gpu-controller-crds
    app.kubernetes.io/part-of: slipway
  name: gpu-controller-crds
  namespace: {{ .Release.Namespace | toJson }}
{{- end }}
