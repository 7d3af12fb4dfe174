# Lets the training job see whether extraction has ended.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: clipgist-train
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: clipgist-watch-extract
rules:
  - apiGroups: [ray.io]
    resources: [rayjobs]
    resourceNames: [clipgist-extract]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: clipgist-watch-extract
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: clipgist-watch-extract}
subjects:
  - {kind: ServiceAccount, name: clipgist-train}
