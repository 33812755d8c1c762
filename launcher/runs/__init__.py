"""Writes, resumes and mirrors run directories."""
