"""Names the built-in models, for the commands that take one by default."""

PREFIX = "builtin:"
HIGHLIGHTS = "builtin:highlights"
MEMORABILITY = "builtin:memorability"
BUILTIN = "builtin"
"""Names the scores of `HIGHLIGHTS` as a baseline, and as a column of a corpus."""
MAX_QUERY_CHARACTERS = 1000
