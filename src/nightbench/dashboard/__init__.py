"""The static site: the morning page, and the views behind it."""
