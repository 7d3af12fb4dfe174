apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: clipgist-weights
spec:
  accessModes: [ReadWriteMany]
  # storageClassName: one that has that mode, if the default has not.
  resources:
    requests: {storage: 50Gi}
---
apiVersion: clipgist/v1
kind: Parts
metadata:
  name: shared-weights
  annotations: {config.kubernetes.io/local-config: "true"}
volume:
  name: cache
  persistentVolumeClaim: {claimName: clipgist-weights}
