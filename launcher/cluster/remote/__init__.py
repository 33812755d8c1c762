"""Connects the launchers of several hosts. The one on the chief's host supervises them all."""
