# All Ray pods share one cache, where each would have its own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - claim.yaml

replacements:
  - source: {name: shared-weights, fieldPath: volume}
    targets:
      - select: {kind: RayJob}
        fieldPaths:
          - spec.rayClusterSpec.headGroupSpec.template.spec.volumes.[name=cache]
          - spec.rayClusterSpec.workerGroupSpecs.*.template.spec.volumes.[name=cache]
      - select: {kind: RayService}
        fieldPaths:
          - spec.rayClusterConfig.headGroupSpec.template.spec.volumes.[name=cache]
          - spec.rayClusterConfig.workerGroupSpecs.*.template.spec.volumes.[name=cache]
