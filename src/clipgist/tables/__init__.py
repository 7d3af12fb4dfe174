"""The tables that users bring, and those that they take away."""
