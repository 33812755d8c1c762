"""Runs a trained agent inside a user's own Cerebro."""
