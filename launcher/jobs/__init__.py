"""Holds the code that runs inside a task: a server, a worker, an evaluator or an actor."""
