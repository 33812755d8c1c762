"""Turns prices into the arrays that an environment trades on and observes."""
