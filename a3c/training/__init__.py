"""Initialises a model, and trains it against the shared parameters."""
