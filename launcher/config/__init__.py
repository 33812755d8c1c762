"""Defines and checks the config's sections, and reads YAML."""
