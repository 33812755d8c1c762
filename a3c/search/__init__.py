"""Planning for single-player problems: Gumbel AlphaZero, and self-competition."""
