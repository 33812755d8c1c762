"""Evaluates and exports the agent of a saved run."""
