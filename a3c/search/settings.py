"""Defines the `trainer` keys of the tree search, and of the champion that it competes with."""

from typing import Annotated, Literal

import pydantic

from a3c.config.limits import MOST_SIMULATIONS, Repeats
from a3c.config.schema import Count, Fraction, Needs, Positive
from a3c.config.trainer import ActorCriticSettings

_PTP = Needs("method is ptp", lambda c: c.trainer.method == "ptp")
_NSTEP = Needs("method is nstep", lambda c: c.trainer.method == "nstep")
_RIVAL = Needs("method is ptp or greedy_scalar", lambda c: c.trainer.has_rival)


class SearchSettings(ActorCriticSettings):
    """Holds the settings of every algorithm that plays by Gumbel tree search."""

    DOMAIN = "planning"
    SEARCHES = True
    FIXED_ON_RESUME = (*ActorCriticSettings.FIXED_ON_RESUME, "method")

    method: Literal["ptp", "greedy_scalar", "vanilla", "nstep"] = "ptp"
    """[What the value function learns](planning.md#training)."""
    simulations: Annotated[Count, pydantic.Field(le=MOST_SIMULATIONS)] = 16
    """Simulations of the tree search for each move in training."""
    considered_actions: Repeats = 8
    """Actions sampled at the root, which sequential halving narrows to one."""
    value_scale: Positive = 1
    """Weight of the search's values against the logits (the paper's `c_scale`)."""
    opponent_in_tree: Annotated[Literal["greedy", "sampled"], _PTP] = "greedy"
    """In the tree, the opponent makes its real moves, or the learner's samples."""
    self_share: Annotated[Fraction, _PTP] = 0.2
    """Share of games against the learner's own weights, and not the champion's."""
    bootstrap_moves: Annotated[Count, _NSTEP] = 20
    """Moves ahead at which the search's value is the target."""
    first_champion: Annotated[Literal["random", "initial"], _RIVAL] = "random"
    """Random legal moves or the untrained network, until it is beaten."""
    arena_games: Annotated[Count, _RIVAL] = 400
    """Training games between greedy matches, whose winner becomes the champion."""
    arena_instances: Annotated[Repeats, _RIVAL] = 200
    """Problem instances of a match, which are the same every time."""

    @property
    def has_rival(self) -> bool:
        return self.method in ("ptp", "greedy_scalar")
