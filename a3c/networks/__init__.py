"""Builds policies from the observation and action spaces."""
