apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: clipgist
spec:
  selector:
    matchLabels: {app.kubernetes.io/part-of: clipgist, ray.io/is-ray-node: "yes"}
  podTargetLabels: [app.kubernetes.io/component, ray.io/cluster]
  # KubeRay gives every Ray container this port.
  podMetricsEndpoints:
    - port: metrics
