"""Defines routing and scheduling problems, and any such problem as a Gymnasium environment."""

from envs.planning.jobshop import JobShop
from envs.planning.tsp import TSP
from envs.problems import ProblemEnv

__all__ = ["TSP", "JobShop", "ProblemEnv"]
