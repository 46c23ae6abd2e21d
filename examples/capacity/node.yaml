kind: Node
metadata:
  name: large
  labels: {topology.kubernetes.io/zone: west}
status:
  allocatable: {cpu: 12, memory: 48Gi, pods: 110}
