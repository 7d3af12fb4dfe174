# The application of `clipgist serve`, for `serve run services/serve.yaml` or `serve deploy`.

http_options:
  # Any other host needs CLIPGIST_API_KEY in the environment of Ray's nodes, or allow_anonymous below.
  host: 127.0.0.1
  port: 8000

# Keeps large bodies out of the proxy's memory, makes its own errors JSON, and makes a lost replica a 503.
controller_options:
  runtime_env:
    env_vars:
      RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH: clipgist.serving.proxy.middleware

logging_config:
  enable_access_log: false

applications:
  - name: clipgist
    import_path: clipgist.serving.application:build
    # The options of `clipgist serve --help`, less host and port.
    args:
      # Folders, or s3:// or gs:// prefixes. A relative path starts from where Ray was started.
      model: [demo/model]
      # With more than one node, jobs must be kept in a bucket, or in a folder that every node mounts.
      # jobs: s3://bucket/service-jobs
      # max_upload_mb: 4000
      # allow_anonymous: true
    # Replicas are sized from the cluster. To overrule that for Api, Decoder or Encoder:
    # deployments:
    #   - name: Decoder
    #     autoscaling_config: {min_replicas: 2, max_replicas: 8, target_ongoing_requests: 4}
