"""Holds the planning domain, and solves instances with saved runs."""
