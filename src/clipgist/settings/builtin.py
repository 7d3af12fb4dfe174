"""Names the built-in models, for the commands that take one by default."""

PREFIX = "builtin:"
HIGHLIGHTS = "builtin:highlights"
MEMORABILITY = "builtin:memorability"
MAX_QUERY_CHARACTERS = 1000
