resources:
  - namespace.yaml
  - ray.yaml
  - train-access.yaml
  - ingress.yaml
  - network-policies.yaml
  - disruption-budgets.yaml

# ../kustomization.yaml fills them.
configMapGenerator:
  - name: clipgist-jobs
  - name: clipgist-environment

configurations:
  - references.yaml
