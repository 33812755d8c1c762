"""Knows how vendors write headings, dates, lengths of time and JSON."""
