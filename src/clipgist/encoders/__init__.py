"""Arrays in, features out."""
