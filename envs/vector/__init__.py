"""Builds batches of environments."""
