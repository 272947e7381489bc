"""Sees a run's jobs through: retries, deadlines, taking over from a dead flow, and sweeping."""
