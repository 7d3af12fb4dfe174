"""Runs in each Python that the tests start. Collecting garbage less often saves a tenth of Ray's imports."""

import gc

gc.set_threshold(20_000)
