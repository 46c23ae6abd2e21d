# An account for Apportion, and all the rights that --shadow needs.
apiVersion: v1
kind: Namespace
metadata:
  name: apportion
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: apportion
  namespace: apportion
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: apportion-read
rules:
  - apiGroups: [""]
    resources:
      - nodes
      - pods
      - namespaces
      - services
      - replicationcontrollers
      - persistentvolumes
      - persistentvolumeclaims
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: apportion-read
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: apportion-read}
subjects:
  - {kind: ServiceAccount, name: apportion, namespace: apportion}
