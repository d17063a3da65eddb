# Written by `cargo xtask gen-manifests`. Do not edit.
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: infernex-controller
    app.kubernetes.io/part-of: slipway
  name: infernex-controller
  namespace: slipway-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: infernex-controller
    app.kubernetes.io/part-of: slipway
  name: slipway-infernex-controller
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - create
  - get
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - create
  - delete
  - get
  - list
  - watch
- apiGroups:
  - "*"
  resources:
  - "*/scale"
  verbs:
  - get
  - patch
- apiGroups:
  - aiinfra.example.com
  resources:
  - vllmservices
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - elasticscalers.elasticscaler.io
  - leaderworkersets.leaderworkerset.x-k8s.io
  - resourcescalinggroups.autoscaling.openfuyao.com
  - rolebasedgroups.workloads.x-k8s.io
  - rolebasedgroupscalingadapters.workloads.x-k8s.io
  - tidals.tidal.io
  - vllmservices.aiinfra.example.com
  resources:
  - customresourcedefinitions
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - controllerrevisions
  verbs:
  - create
  - delete
  - get
  - list
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - apps
  resources:
  - statefulsets
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - autoscaling
  resources:
  - horizontalpodautoscalers
  verbs:
  - delete
  - get
  - list
  - watch
- apiGroups:
  - autoscaling.openfuyao.com
  resources:
  - resourcescalinggroups
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - autoscaling.openfuyao.com
  resources:
  - resourcescalinggroups/finalizers
  verbs:
  - update
- apiGroups:
  - autoscaling.openfuyao.com
  resources:
  - resourcescalinggroups/status
  verbs:
  - patch
- apiGroups:
  - custom.metrics.k8s.io
  resources:
  - "*"
  verbs:
  - get
  - list
- apiGroups:
  - elasticscaler.io
  resources:
  - elasticscalers
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - elasticscaler.io
  resources:
  - elasticscalers/finalizers
  verbs:
  - update
- apiGroups:
  - elasticscaler.io
  resources:
  - elasticscalers/status
  verbs:
  - patch
- apiGroups:
  - external.metrics.k8s.io
  resources:
  - "*"
  verbs:
  - get
  - list
- apiGroups:
  - leaderworkerset.x-k8s.io
  resources:
  - leaderworkersets
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - metrics.k8s.io
  resources:
  - "*"
  verbs:
  - get
  - list
- apiGroups:
  - tidal.io
  resources:
  - tidals
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - tidal.io
  resources:
  - tidals/finalizers
  verbs:
  - update
- apiGroups:
  - tidal.io
  resources:
  - tidals/status
  verbs:
  - patch
- apiGroups:
  - workloads.x-k8s.io
  resources:
  - rolebasedgroups
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - workloads.x-k8s.io
  resources:
  - rolebasedgroupscalingadapters
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: infernex-controller
    app.kubernetes.io/part-of: slipway
  name: slipway-infernex-controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: slipway-infernex-controller
subjects:
- kind: ServiceAccount
  name: infernex-controller
  namespace: slipway-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: infernex-controller
    app.kubernetes.io/part-of: slipway
  name: infernex-controller
  namespace: slipway-system
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - infernex-controller
  resources:
  - leases
  verbs:
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: infernex-controller
    app.kubernetes.io/part-of: slipway
  name: infernex-controller
  namespace: slipway-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: infernex-controller
subjects:
- kind: ServiceAccount
  name: infernex-controller
  namespace: slipway-system
