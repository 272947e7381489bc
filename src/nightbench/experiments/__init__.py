"""Reads the runs of an existing Azure ML experiment."""
