# The one file to edit. Make the Secrets of docs/operations.md, then: kubectl apply --kustomize k8s

namespace: clipgist

resources:
  - overlays/cpu # Or overlays/gpu, with an image of the vllm target.

images:
  - name: clipgist
    newName: registry.example/clipgist
    newTag: cpu-1

configMapGenerator:
  - name: clipgist-jobs
    behavior: replace
    literals:
      - VIDEOS=s3://bucket/videos
      - STORE=s3://bucket/store
      # Training replaces a model that is already there, so give each a new prefix.
      - TRAINED_MODEL=s3://bucket/models/replay-1
      - EXTRACT_OPTIONS=--max-failures 10
      - TRAIN_OPTIONS=--kind ridge

  # The environment of every Ray process. Any change here moves the service to a new cluster.
  - name: clipgist-environment
    behavior: replace
    literals:
      - SERVED_MODEL=s3://bucket/models/replay-1
      # Where the service keeps its jobs: uploads, results and reels. Keep this prefix private.
      - SERVICE_JOBS=s3://bucket/service-jobs
      - AWS_REGION=us-east-1
      # - AWS_ENDPOINT_URL=https://s3.example
      # - CLIPGIST_KEYWORDS_URL=http://vllm.example:8000/v1
      # - CLIPGIST_VLLM_OPTIONS=--enforce-eager

  - name: clipgist-network
    literals:
      - INGRESS_HOST=clipgist.example
      - INGRESS_CLASS=nginx
      # Only these three may reach the pods.
      - INGRESS_NAMESPACE=ingress-nginx
      - KUBERAY_NAMESPACE=default
      - PROMETHEUS_NAMESPACE=monitoring

components:
  # - components/no-training # You have a model already.
  # - components/no-jobs # You want the service alone.
  # - components/pod-monitor # For the Prometheus Operator, which ignores the pods' annotations.
  # - components/shared-weights # Download weights once, to a ReadWriteMany volume.
  - components/settings
