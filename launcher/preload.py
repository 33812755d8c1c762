"""Stands in for the user's script in a spawned process, so that `launcher` is imported first.

Importing `launcher` is what keeps a user's `envs` folder from hiding ours.
"""
