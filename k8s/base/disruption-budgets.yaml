# A RayCluster has no scale subresource, so only a whole number as minAvailable works.
# The head's budget holds a drain up until the service has moved to a new cluster.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: clipgist-head
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/part-of: clipgist, app.kubernetes.io/component: service, ray.io/node-type: head}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: clipgist-cpu
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/part-of: clipgist, app.kubernetes.io/component: service, ray.io/group: cpu}
