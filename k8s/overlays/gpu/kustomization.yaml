# Each cluster gets a second group of workers, a copy of its first with one GPU a pod.
resources:
  - ../../base
  - disruption-budget.yaml

patches:
  - {path: jobs.yaml, target: {kind: RayJob}}
  - {path: service.yaml, target: {kind: RayService}}
  # Decoding is all that extraction's GPUs wait for, so they are the fewer. Offering Ray no CPUs keeps it
  # from starting one for a decode task.
  - target: {name: clipgist-extract}
    patch: |
      - {op: replace, path: /spec/rayClusterSpec/workerGroupSpecs/1/maxReplicas, value: 4}
      - {op: add, path: /spec/rayClusterSpec/workerGroupSpecs/1/rayStartParams/num-cpus, value: "0"}
