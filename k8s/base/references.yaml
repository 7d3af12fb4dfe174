# Where KubeRay's kinds name a ConfigMap, whose name Kustomize ends with a hash of its contents.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - {kind: RayJob, path: spec/submitterPodTemplate/spec/containers/envFrom/configMapRef/name}
      - {kind: RayJob, path: spec/rayClusterSpec/headGroupSpec/template/spec/initContainers/envFrom/configMapRef/name}
      - {kind: RayJob, path: spec/rayClusterSpec/headGroupSpec/template/spec/containers/envFrom/configMapRef/name}
      - {kind: RayJob, path: spec/rayClusterSpec/workerGroupSpecs/template/spec/containers/envFrom/configMapRef/name}
      - {kind: RayService, path: spec/rayClusterConfig/headGroupSpec/template/spec/initContainers/envFrom/configMapRef/name}
      - {kind: RayService, path: spec/rayClusterConfig/headGroupSpec/template/spec/containers/envFrom/configMapRef/name}
      - {kind: RayService, path: spec/rayClusterConfig/workerGroupSpecs/template/spec/containers/envFrom/configMapRef/name}
