"""What people did, read into typed values: replay curves."""
