"""The replay study: numbers only."""
