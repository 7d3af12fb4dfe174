# Nothing else may reach the pods. Ray's dashboard runs code for whoever has its token; use `kubectl port-forward`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: clipgist-peers
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: clipgist}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: clipgist}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: clipgist-kuberay
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: clipgist, ray.io/node-type: head}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: default}
          podSelector:
            matchLabels: {app.kubernetes.io/component: kuberay-operator}
      # It asks the dashboard for statuses, and the head's proxy for its health.
      ports: [{port: 8265}, {port: 8000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: clipgist-ingress
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: clipgist, app.kubernetes.io/component: service}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: ingress-nginx}
      ports: [{port: 8000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: clipgist-prometheus
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: clipgist}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: 8080}]
