- {op: copy, from: /spec/rayClusterConfig/workerGroupSpecs/0, path: /spec/rayClusterConfig/workerGroupSpecs/1}
- {op: replace, path: /spec/rayClusterConfig/workerGroupSpecs/1/groupName, value: gpu}
- {op: replace, path: /spec/rayClusterConfig/workerGroupSpecs/1/maxReplicas, value: 4}
- {op: add, path: /spec/rayClusterConfig/workerGroupSpecs/1/rayStartParams/num-cpus, value: "0"}
- op: add
  path: /spec/rayClusterConfig/workerGroupSpecs/1/template/spec/tolerations
  value: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
- op: replace
  path: /spec/rayClusterConfig/workerGroupSpecs/1/template/spec/containers/0/resources
  value:
    requests: {cpu: "3", memory: 24Gi, ephemeral-storage: 40Gi, nvidia.com/gpu: "1"}
    limits: {cpu: "3", memory: 24Gi, nvidia.com/gpu: "1"}
