"""Runs a policy in environments: for rollouts, for evaluation and as a saved agent."""
