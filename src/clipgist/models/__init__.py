"""Fitting models, keeping them in folders, and scoring with them."""
