"""Jobs: videos that are scored while their caller is away, and kept for a time with their results.

`store` holds them, and is the only state. `queue` runs in the Api and hands them to Serve, and `worker` runs
them in a Decoder.
"""
