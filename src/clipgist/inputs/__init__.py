"""What users point us at: sources, manifests and blacklists."""
