"""Defines what passes between the launcher, its hosts and their tasks."""
