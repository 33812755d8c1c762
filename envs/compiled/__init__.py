"""Finds compiled versions of environments, in which a whole rollout needs no Python."""
