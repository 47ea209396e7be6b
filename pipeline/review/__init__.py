"""A local page on which to watch, check and correct labels and events."""
