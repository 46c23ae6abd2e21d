# Every scenario once, in about half a minute:  apportion perf examples/perf-small.yaml
common:
  maxWaitSeconds: 60
  outputRootPath: perf-results

cluster:
  startDelayMs: 100
  allocationIntervalMs: 250
  nodes:
    - count: 80
      resources: {cpu: 16, memory: 64Gi}
    - count: 20
      resources: {cpu: 32, memory: 128Gi}

scenarios:
  throughput:
    schedulerNames: [default, pack, offers]
    cases:
      - description: 20 deployments of 200 pods
        requestConfigs:
          - {numPods: 200, repeat: 20, requestResources: {cpu: 250m, memory: 512Mi}}

  e2e_perf:
    showNumOfLastTasks: 3
    cases:
      - description: small and large pods
        schedulerName: default
        requestConfigs:
          - {numPods: 100, repeat: 10, requestResources: {cpu: 100m, memory: 128Mi}}
          - {numPods: 20, repeat: 5, requestResources: {cpu: 4, memory: 16Gi}}

  node_fairness:
    schedulerNames: [fair, pack, random]
    cases:
      - {numPodsPerNode: 30, allocatePercentage: 70, resourceName: cpu}

  role_fairness:
    cases:
      - description: batch arrives late, and web leaves early
        durationSeconds: 18
        parentWeights: {eng: 2}
        roles:
          - {name: eng/web, weight: 3, schedulerName: default, taskSeconds: 2, stopSeconds: 12}
          - {name: eng/data, weight: 1, schedulerName: offers, taskSeconds: 2}
          - {name: batch, weight: 1, schedulerName: offers, taskSeconds: 2, startSeconds: 5}
