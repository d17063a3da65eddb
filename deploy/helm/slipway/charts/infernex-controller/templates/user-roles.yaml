{{- /* Written by `cargo xtask gen`. Do not edit. */}}
{{- if .Values.rbac.userRoles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: infernex-controller
    app.kubernetes.io/part-of: slipway
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  name: slipway-infernex-controller-view
rules:
- apiGroups:
  - infernex.infernex.io
  resources:
  - infernexservices
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - infernex.infernex.io
  resources:
  - infernexserviceconfigs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - tidal.io
  resources:
  - tidals
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - elasticscaler.io
  resources:
  - elasticscalers
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - autoscaling.openfuyao.com
  resources:
  - resourcescalinggroups
  - resourcescalinggroups/scale
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: infernex-controller
    app.kubernetes.io/part-of: slipway
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
  name: slipway-infernex-controller-edit
rules:
- apiGroups:
  - infernex.infernex.io
  resources:
  - infernexservices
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
  - infernex.infernex.io
  resources:
  - infernexserviceconfigs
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
  - tidal.io
  resources:
  - tidals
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
  - elasticscaler.io
  resources:
  - elasticscalers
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
  - autoscaling.openfuyao.com
  resources:
  - resourcescalinggroups
  - resourcescalinggroups/scale
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
{{- end }}
