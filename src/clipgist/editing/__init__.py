"""Cuts a scored video into highlights.

`planning` turns a `VideoScore` into a `Plan`. Each of `reel`, `thumbnail`, `chapters`, `timeline` and `edl`
makes one kind of file from a plan, and `highlights` runs them all. Nothing here uses Ray.
"""
