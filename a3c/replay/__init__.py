"""Stores experience, and samples it again."""
