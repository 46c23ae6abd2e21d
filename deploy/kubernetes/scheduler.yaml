apiVersion: v1
kind: ConfigMap
metadata:
  name: apportion
  namespace: apportion
data:
  apportion.toml: |
    in-cluster = true
    shadow = true     # Remove this line, and apply write-rights.yaml, to schedule.
    state = "memory"  # The API server has the pods, and this file the roles.

    # [roles.eng]
    # weight = 2
    # limits = "cpus:64"
    # namespaces = ["eng-*"]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: apportion
  namespace: apportion
spec:
  # Two would hand out the same room, unless they elect a leader through etcd.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: apportion}
  template:
    metadata:
      labels: {app.kubernetes.io/name: apportion}
    spec:
      serviceAccountName: apportion
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: apportion
          image: apportion:0.1.0  # Build it from the Dockerfile, and name your registry here.
          # It listens on loopback only: reach it with `kubectl port-forward`.
          args: [serve, --config, /etc/apportion/apportion.toml]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/apportion, readOnly: true}
      volumes:
        - name: config
          configMap: {name: apportion}
