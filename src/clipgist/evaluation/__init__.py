"""Which clips count, how they are held out, and how predictions are judged."""
