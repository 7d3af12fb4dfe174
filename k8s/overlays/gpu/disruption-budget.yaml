apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: clipgist-gpu
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/part-of: clipgist, app.kubernetes.io/component: service, ray.io/group: gpu}
