"""Turns the tasks' messages into metrics, a status file and a display."""
