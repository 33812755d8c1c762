"""Plans for single-player problems, by Gumbel AlphaZero and self-competition."""
