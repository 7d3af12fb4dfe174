"""The attention transformer and the ViViT: their networks, their inputs and the one training loop."""
