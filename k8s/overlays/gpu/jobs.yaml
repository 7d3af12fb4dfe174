- {op: copy, from: /spec/rayClusterSpec/workerGroupSpecs/0, path: /spec/rayClusterSpec/workerGroupSpecs/1}
- {op: replace, path: /spec/rayClusterSpec/workerGroupSpecs/1/groupName, value: gpu}
- op: add
  path: /spec/rayClusterSpec/workerGroupSpecs/1/template/spec/tolerations/-
  value: {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
- op: replace
  path: /spec/rayClusterSpec/workerGroupSpecs/1/template/spec/containers/0/resources
  value:
    requests: {cpu: "6", memory: 24Gi, ephemeral-storage: 40Gi, nvidia.com/gpu: "1"}
    limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
