"""Policies, built from the observation and action spaces."""
