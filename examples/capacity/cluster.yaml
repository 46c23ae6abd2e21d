# A small cluster in two zones, cut down from what `kubectl get -o yaml` prints.
kind: List
items:
- kind: Node
  metadata:
    name: east-1
    labels: {kubernetes.io/hostname: east-1, topology.kubernetes.io/zone: east}
  status: {allocatable: {cpu: 8, memory: 32Gi, pods: 110}}
- kind: Node
  metadata:
    name: east-2
    labels: {kubernetes.io/hostname: east-2, topology.kubernetes.io/zone: east}
  status: {allocatable: {cpu: 8, memory: 32Gi, pods: 110}}
- kind: Node
  metadata:
    name: west-1
    labels: {kubernetes.io/hostname: west-1, topology.kubernetes.io/zone: west}
  status: {allocatable: {cpu: 8, memory: 32Gi, pods: 110}}
- kind: Pod
  metadata: {name: logs-a, ownerReferences: [{kind: DaemonSet, name: logs}]}
  spec: {nodeName: east-1, containers: [{resources: {requests: {cpu: 500m, memory: 1Gi}}}]}
  status: {phase: Running}
- kind: Pod
  metadata: {name: logs-b, ownerReferences: [{kind: DaemonSet, name: logs}]}
  spec: {nodeName: east-2, containers: [{resources: {requests: {cpu: 500m, memory: 1Gi}}}]}
  status: {phase: Running}
- kind: Pod
  metadata: {name: logs-c, ownerReferences: [{kind: DaemonSet, name: logs}]}
  spec: {nodeName: west-1, containers: [{resources: {requests: {cpu: 500m, memory: 1Gi}}}]}
  status: {phase: Running}
- kind: Pod
  metadata: {name: api-a, ownerReferences: [{kind: ReplicaSet, name: api}]}
  spec: {nodeName: east-1, containers: [{resources: {requests: {cpu: 3, memory: 8Gi}}}]}
  status: {phase: Running}
- kind: Pod
  metadata: {name: api-b, ownerReferences: [{kind: ReplicaSet, name: api}]}
  spec: {nodeName: east-2, containers: [{resources: {requests: {cpu: 3, memory: 8Gi}}}]}
  status: {phase: Running}
- kind: Pod
  metadata: {name: db-0, ownerReferences: [{kind: StatefulSet, name: db}]}
  spec: {nodeName: west-1, containers: [{resources: {requests: {cpu: 4, memory: 16Gi}}}]}
  status: {phase: Running}
- kind: Pod
  metadata: {name: notebook}
  spec: {nodeName: east-2, containers: [{resources: {requests: {cpu: 1, memory: 4Gi}}}]}
  status: {phase: Running}
- kind: Pod
  metadata: {name: report, ownerReferences: [{kind: Job, name: report}]}
  spec: {priority: 10, containers: [{resources: {requests: {cpu: 6, memory: 8Gi}}}]}
  status: {phase: Pending}
