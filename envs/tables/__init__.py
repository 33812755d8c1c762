"""Reads delimited text into tables, whatever their columns mean."""
