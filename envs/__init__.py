"""Environments, as batches behind Gymnasium's `VectorEnv`. Imports without TensorFlow."""

import gymnasium

__all__: list[str] = []

gymnasium.register(
    "Trading-v0",
    entry_point="envs.trading.env:TradingEnv",
    vector_entry_point="envs.trading.env:TradingVectorEnv",
)
