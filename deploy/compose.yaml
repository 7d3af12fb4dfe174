# One machine: extract the folder VIDEOS, train on its labels, and serve the model. See docs/operations.md.

name: clipgist

x-clipgist: &clipgist
  image: clipgist:${TARGET:-cpu}
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  shm_size: 4gb
  # Passed on from your shell or deploy/.env, where they are set.
  environment:
    - CLIPGIST_API_KEY
    - CLIPGIST_KEYWORDS_URL
    - CLIPGIST_KEYWORDS_KEY
    - HF_TOKEN
    - AWS_ACCESS_KEY_ID
    - AWS_SECRET_ACCESS_KEY
    - AWS_REGION
    - AWS_ENDPOINT_URL
  volumes:
    - ${VIDEOS:-../videos}:/videos:ro
    - data:/data
    # The cache of weights. Docker fills a new volume with those that are baked in.
    - home:/home/clipgist
    - /tmp

services:
  extract:
    <<: *clipgist
    command: python jobs/extract.py /videos --out /data/store ${EXTRACT_OPTIONS:-}

  train:
    <<: *clipgist
    command: clipgist train /data/store --out /data/model ${TRAIN_OPTIONS:-}
    depends_on:
      extract: {condition: service_completed_successfully}

  serve:
    <<: *clipgist
    build: {context: .., dockerfile: deploy/Dockerfile, target: "${TARGET:-cpu}"}
    # It refuses to start without CLIPGIST_API_KEY.
    command: clipgist serve --model ${MODEL:-/data/model} --jobs ${JOBS:-/data/jobs} --host 0.0.0.0 ${SERVE_OPTIONS:-}
    ports: ["${LISTEN:-127.0.0.1:8000}:8000"]
    depends_on:
      train: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, wget, --quiet, --output-document=-, "http://127.0.0.1:8000/readyz"]
      start_period: 5m
    restart: unless-stopped
    # It answers the requests in flight for up to a minute.
    stop_grace_period: 75s

volumes:
  data:
  home:
