"""Jobs that train, tune, fine-tune and score. They load no torch until they work."""
