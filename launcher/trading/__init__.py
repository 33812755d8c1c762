"""Holds the trading domain, and backtests saved trading runs."""
