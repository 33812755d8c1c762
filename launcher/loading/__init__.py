"""Turns a file or a mapping, with overrides, into a checked config."""
