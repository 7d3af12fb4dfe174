# The two jobs and the service. They are one document so that they can share anchors.
apiVersion: v1
kind: List
items:
  # Parts for the rest. This item is never sent to the cluster.
  - apiVersion: clipgist/v1
    kind: Parts
    metadata:
      name: parts
      annotations: {config.kubernetes.io/local-config: "true"}

    locked: &locked
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}

    small: &small
      requests: {cpu: 200m, memory: 512Mi}
      limits: {cpu: "1", memory: 1Gi}

    tmp: &tmp {name: tmp, mountPath: /tmp}
    home: &home {name: HOME, value: /cache}
    # Prometheus would otherwise need Ray's token, which can run code. A network policy guards the port.
    open-metrics: &open-metrics {name: RAY_AUTH_SKIP_METRICS, value: "1"}

    container: &container
      name: ray
      image: &image clipgist
      securityContext: *locked
      env: [*home, *open-metrics]
      envFrom:
        - {configMapRef: {name: clipgist-environment}}
        - {secretRef: {name: clipgist-credentials}}
      volumeMounts:
        - *tmp
        - &cache {name: cache, mountPath: /cache}
        - {name: shared-memory, mountPath: /dev/shm}

    # The image is read-only, so HOME is a volume, with links to the weights that are baked in.
    link-weights: &link-weights
      name: link-weights
      image: *image
      command: [cp, --recursive, --symbolic-link, --no-clobber, /home/clipgist/., /cache]
      securityContext: *locked
      resources: *small
      volumeMounts: [*cache]

    pod: &pod
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: &unprivileged
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers: [*link-weights]
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: cache, emptyDir: {}}
        - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 4Gi}}

    # A head holds the driver, or Serve's controller, and takes no work.
    head-parameters: &head-parameters {num-cpus: "0", object-store-memory: "2000000000"}
    worker-parameters: &worker-parameters {object-store-memory: "2000000000"}
    head-resources: &head-resources
      requests: {cpu: "1", memory: 8Gi, ephemeral-storage: 10Gi}
      limits: {cpu: "2", memory: 8Gi}

    scraped: &scraped
      prometheus.io/scrape: "true"
      prometheus.io/port: "8080"
    kept: &kept
      <<: *scraped
      cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
      karpenter.sh/do-not-disrupt: "true"

    # Only the jobs' workers have these. The first is for a taint of your own.
    spot: &spot
      - {key: spot, operator: Exists, effect: NoSchedule}
      - {key: cloud.google.com/gke-spot, operator: Exists, effect: NoSchedule}
      - {key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}

    cluster: &cluster
      rayVersion: 2.61.0
      authOptions: {mode: token, secretName: clipgist-ray}
      enableInTreeAutoscaling: true
      autoscalerOptions:
        version: v2
        idleTimeoutSeconds: 120
        securityContext: *locked
        resources: *small
        volumeMounts: [*tmp]

    job: &job
      # Each try gets a new cluster, and goes on from what is in the bucket.
      backoffLimit: 3
      shutdownAfterJobFinishes: true
      # Its shell expands the entry point, and it keeps the job's log.
      submitterPodTemplate:
        metadata:
          labels: {app.kubernetes.io/part-of: clipgist, app.kubernetes.io/component: submitter}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: *unprivileged
          containers:
            - name: submitter
              image: *image
              securityContext: *locked
              resources: *small
              envFrom: [{configMapRef: {name: clipgist-jobs}}]
              volumeMounts: [*tmp]
          volumes: [{name: tmp, emptyDir: {}}]

  - apiVersion: ray.io/v1
    kind: RayJob
    metadata:
      name: clipgist-extract
    spec:
      <<: *job
      entrypoint: python jobs/extract.py "$VIDEOS" --out "$STORE" $EXTRACT_OPTIONS
      rayClusterSpec:
        <<: *cluster
        headGroupSpec:
          rayStartParams: *head-parameters
          template:
            metadata:
              labels: &extract {app.kubernetes.io/part-of: clipgist, app.kubernetes.io/component: extract}
              annotations: *kept
            spec:
              <<: *pod
              automountServiceAccountToken: true # For the autoscaler.
              containers:
                - <<: *container
                  resources: *head-resources
        workerGroupSpecs:
          - groupName: cpu
            replicas: 0
            minReplicas: 0
            maxReplicas: 8
            rayStartParams: *worker-parameters
            template:
              metadata: {labels: *extract, annotations: *scraped}
              spec:
                <<: *pod
                tolerations: *spot
                containers:
                  - <<: *container
                    resources:
                      requests: {cpu: "8", memory: 16Gi, ephemeral-storage: 10Gi}
                      limits: {cpu: "8", memory: 16Gi}

  - apiVersion: ray.io/v1
    kind: RayJob
    metadata:
      name: clipgist-train
    spec:
      <<: *job
      entrypoint: python jobs/train.py "$STORE" --out "$TRAINED_MODEL" $TRAIN_OPTIONS
      rayClusterSpec:
        <<: *cluster
        headGroupSpec:
          rayStartParams: *head-parameters
          template:
            metadata:
              labels: &train {app.kubernetes.io/part-of: clipgist, app.kubernetes.io/component: train}
              annotations: *kept
            spec:
              <<: *pod
              serviceAccountName: clipgist-train
              automountServiceAccountToken: true
              initContainers:
                - *link-weights
                - <<: *container
                  name: wait
                  command: [python, deploy/wait_for_job.py, clipgist-extract]
                  resources: *small
              containers:
                - <<: *container
                  resources: *head-resources
        workerGroupSpecs:
          - groupName: cpu
            replicas: 0
            minReplicas: 0
            maxReplicas: 1
            rayStartParams: *worker-parameters
            template:
              metadata: {labels: *train, annotations: *scraped}
              spec:
                <<: *pod
                tolerations: *spot
                containers:
                  - <<: *container
                    resources:
                      requests: {cpu: "8", memory: 24Gi, ephemeral-storage: 20Gi}
                      limits: {cpu: "8", memory: 24Gi}

  - apiVersion: ray.io/v1
    kind: RayService
    metadata:
      name: clipgist
    spec:
      # The old cluster serves until the new one is ready, and stays until its last request must be over.
      upgradeStrategy: {type: NewCluster}
      rayClusterDeletionDelaySeconds: 660
      # The head is the one pod that the service cannot lose, so it is kept free of traffic.
      excludeHeadPodFromServeSvc: true
      # services/serve.yaml, sized for these pods. components/settings replaces what is in double quotes.
      serveConfigV2: |
        http_options: {host: 0.0.0.0, port: 8000}
        controller_options:
          runtime_env:
            env_vars:
              RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH: clipgist.serving.proxy.middleware
        logging_config: {enable_access_log: false}
        applications:
          - name: clipgist
            import_path: clipgist.serving.application:build
            args:
              model: ["SERVED_MODEL"]
              jobs: "SERVICE_JOBS"
              job_hours: 24
              max_jobs_mb: 100000
              # allow_source: [s3://BUCKET/videos]
              max_upload_mb: 1000
              max_uploads: 16
              timeout_seconds: 600
            deployments:
              - name: Api
                ray_actor_options: {num_cpus: 0.1}
                max_replicas_per_node: 1
                autoscaling_config: {min_replicas: 2, max_replicas: 8, target_ongoing_requests: 8}
              - name: Decoder
                autoscaling_config: {min_replicas: 2, max_replicas: 8, target_ongoing_requests: 4}
              - name: Encoder
                max_replicas_per_node: 1
                autoscaling_config: {min_replicas: 2, max_replicas: 8, target_ongoing_requests: 16}
      rayClusterConfig:
        <<: *cluster
        headGroupSpec:
          rayStartParams: *head-parameters
          template:
            metadata:
              labels: &service {app.kubernetes.io/part-of: clipgist, app.kubernetes.io/component: service}
              annotations: *kept
            spec:
              <<: *pod
              automountServiceAccountToken: true
              initContainers:
                - *link-weights
                - <<: *container
                  name: wait
                  command: [python, deploy/wait_for_model.py, $(SERVED_MODEL)]
                  resources: *small
              containers:
                - <<: *container
                  env: &keyed
                    - *home
                    - *open-metrics
                    - name: CLIPGIST_API_KEY
                      valueFrom: {secretKeyRef: {name: clipgist-api, key: key}}
                  resources: *head-resources
        workerGroupSpecs:
          # Serve's min_replicas keeps two, but only once there is a model to serve.
          - groupName: cpu
            replicas: 0
            minReplicas: 0
            maxReplicas: 8
            rayStartParams: *worker-parameters
            template:
              metadata: {labels: *service, annotations: *scraped}
              spec:
                <<: *pod
                topologySpreadConstraints:
                  - topologyKey: kubernetes.io/hostname
                    maxSkew: 1
                    whenUnsatisfiable: ScheduleAnyway
                    labelSelector: {matchLabels: *service}
                terminationGracePeriodSeconds: 60
                containers:
                  - <<: *container
                    env: *keyed
                    # An evicted pod leaves the Service first, and has this long to answer what it holds.
                    lifecycle: {preStop: {exec: {command: [sleep, "30"]}}}
                    resources:
                      requests: {cpu: "4", memory: 12Gi, ephemeral-storage: 30Gi}
                      limits: {cpu: "4", memory: 12Gi}
