"""Runs an agent over prices, then audits, tests and reports the result."""
