# Add this to compose.yaml, with TARGET=gpu or TARGET=vllm.

services:
  extract: &gpus
    gpus: all
  train: *gpus
  serve: *gpus
