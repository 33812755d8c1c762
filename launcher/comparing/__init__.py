"""Compares groups of runs over their seeds."""
