"""Carries rollouts from remote actors to learners, and weights back."""
