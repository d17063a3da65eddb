{{- /* Written by `cargo xtask gen`. Do not edit. */}}
{{- if .Values.crds.upgrade }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: infernex-controller
    app.kubernetes.io/part-of: slipway
  name: slipway-infernex-controller-crds
rules:
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - infernexservices.infernex.infernex.io
  - infernexserviceconfigs.infernex.infernex.io
  - tidals.tidal.io
  - elasticscalers.elasticscaler.io
  - resourcescalinggroups.autoscaling.openfuyao.com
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
    app.kubernetes.io/name: infernex-controller
    app.kubernetes.io/part-of: slipway
  name: slipway-infernex-controller-crds
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: slipway-infernex-controller-crds
subjects:
- kind: ServiceAccount
  name: infernex-controller
  namespace: {{ .Release.Namespace | toJson }}
---
apiVersion: v1
data: {{ include "slipway.crds" . | fromJson | toJson }}
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: infernex-controller-crds
    app.kubernetes.io/part-of: slipway
  name: infernex-controller-crds
  namespace: {{ .Release.Namespace | toJson }}
{{- end }}
