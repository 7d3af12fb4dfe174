# The CPU workers both decode and encode.
resources:
  - ../../base
