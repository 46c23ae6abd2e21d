# What scheduling needs besides the read rights.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: apportion-write
rules:
  - apiGroups: [""]
    resources: [pods/binding, events]
    verbs: [create]
  # Conditions and nominations, and the volumes of claims that wait for their first consumer.
  - apiGroups: [""]
    resources: [pods/status, persistentvolumes, persistentvolumeclaims]
    verbs: [patch]
  # Preemption.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: apportion-write
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: apportion-write}
subjects:
  - {kind: ServiceAccount, name: apportion, namespace: apportion}
