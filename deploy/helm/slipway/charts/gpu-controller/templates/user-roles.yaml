{{- /* Written by `cargo xtask gen`. Do not edit. */}}
{{- if .Values.rbac.userRoles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: gpu-controller
    app.kubernetes.io/part-of: slipway
  name: slipway-gpu-controller-view
rules:
- apiGroups:
  - aiinfra.example.com
  resources:
  - gpureadinesspolicies
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - aiinfra.example.com
  resources:
  - gpunodereports
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: gpu-controller
    app.kubernetes.io/part-of: slipway
  name: slipway-gpu-controller-edit
rules:
- apiGroups:
  - aiinfra.example.com
  resources:
  - gpureadinesspolicies
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - aiinfra.example.com
  resources:
  - gpunodereports
  verbs:
  - get
  - list
  - watch
{{- end }}
