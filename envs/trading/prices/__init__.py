"""Reads price files: a source becomes a table, then times and prices, then checked bars."""
