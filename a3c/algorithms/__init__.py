"""An algorithm is a loss, and a way of reusing a rollout."""
