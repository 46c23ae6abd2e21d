# Two real schedulers on one cluster. Start `apportion serve --kubeconfig FILE`, and then:
#   apportion perf examples/perf-kubernetes.yaml --kubeconfig FILE --simulate-nodes
common:
  maxWaitSeconds: 120

cluster:
  nodes:
    - count: 50
      resources: {cpu: 16, memory: 64Gi}

scenarios:
  throughput:
    schedulerNames: [default-scheduler, apportion]
    cases:
      - description: ten deployments of fifty pods
        requestConfigs:
          - {numPods: 50, repeat: 10, requestResources: {cpu: 100m, memory: 128Mi}}

  e2e_perf:
    cases:
      - schedulerName: apportion
        requestConfigs:
          - {numPods: 100, requestResources: {cpu: 100m, memory: 128Mi}}

  node_fairness:
    schedulerNames: [default-scheduler, apportion]
    cases:
      - {numPodsPerNode: 5, allocatePercentage: 70, resourceName: cpu}
