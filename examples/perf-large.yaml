# 5,000 nodes and 50,000 pods:  apportion perf examples/perf-large.yaml
common:
  maxWaitSeconds: 600
  outputRootPath: perf-results

cluster:
  nodes:
    - count: 5000
      resources: {cpu: 4, memory: 32Gi}

scenarios:
  throughput:
    schedulerNames: [default, fair, offers]
    showNumOfLastTasks: 2
    cases:
      - description: 50,000 pods on 5,000 nodes
        requestConfigs:
          - {numPods: 1000, repeat: 50, requestResources: {cpu: 100m, memory: 500Mi}}

  e2e_perf:
    cases:
      - description: 50,000 pods on 5,000 nodes
        schedulerName: default
        requestConfigs:
          - {numPods: 1000, repeat: 50, requestResources: {cpu: 100m, memory: 500Mi}}

  node_fairness:
    schedulerNames: [default, pack]
    cases:
      - {numPodsPerNode: 10, allocatePercentage: 80, resourceName: cpu}
