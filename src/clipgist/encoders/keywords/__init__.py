"""A vision-language model's keywords for a clip: one request builder, and three back ends."""
