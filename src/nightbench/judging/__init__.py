"""Holds a run against its baseline: verdicts, re-runs and alerts."""
