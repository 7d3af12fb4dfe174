"""The Parquet store: its layout, atomic commits, and what is already done."""
