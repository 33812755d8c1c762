"""Runs a series from one config: a sweep, or a walk-forward test."""
