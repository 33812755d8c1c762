"""Measurements beside Stable-Baselines3. Run them on an otherwise idle machine."""
