# Carries the settings to the fields that cannot read the environment.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

replacements:
  - source: {kind: ConfigMap, name: clipgist-environment, fieldPath: data.SERVED_MODEL}
    targets:
      - select: {kind: RayService}
        fieldPaths: [spec.serveConfigV2]
        options: {delimiter: '"', index: 1}
  - source: {kind: ConfigMap, name: clipgist-environment, fieldPath: data.SERVICE_JOBS}
    targets:
      - select: {kind: RayService}
        fieldPaths: [spec.serveConfigV2]
        options: {delimiter: '"', index: 3}
  - source: {kind: ConfigMap, name: clipgist-network, fieldPath: data.INGRESS_HOST}
    targets:
      - select: {kind: Ingress}
        fieldPaths: [spec.rules.0.host, spec.tls.0.hosts.0]
  - source: {kind: ConfigMap, name: clipgist-network, fieldPath: data.INGRESS_CLASS}
    targets:
      - select: {kind: Ingress}
        fieldPaths: [spec.ingressClassName]
  - source: {kind: ConfigMap, name: clipgist-network, fieldPath: data.INGRESS_NAMESPACE}
    targets:
      - select: {kind: NetworkPolicy, name: clipgist-ingress}
        fieldPaths: ["spec.ingress.0.from.0.namespaceSelector.matchLabels.[kubernetes.io/metadata.name]"]
  - source: {kind: ConfigMap, name: clipgist-network, fieldPath: data.KUBERAY_NAMESPACE}
    targets:
      - select: {kind: NetworkPolicy, name: clipgist-kuberay}
        fieldPaths: ["spec.ingress.0.from.0.namespaceSelector.matchLabels.[kubernetes.io/metadata.name]"]
  - source: {kind: ConfigMap, name: clipgist-network, fieldPath: data.PROMETHEUS_NAMESPACE}
    targets:
      - select: {kind: NetworkPolicy, name: clipgist-prometheus}
        fieldPaths: ["spec.ingress.0.from.0.namespaceSelector.matchLabels.[kubernetes.io/metadata.name]"]
