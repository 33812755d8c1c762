"""Rollouts from remote actors: their format, their transports and the pool that they feed."""
