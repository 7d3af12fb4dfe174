apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - target: {kind: RayJob}
    patch: "{$patch: delete, apiVersion: ray.io/v1, kind: RayJob, metadata: {name: any}}"
