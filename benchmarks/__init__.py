"""Measures the project beside Stable-Baselines3. Run it on an otherwise idle machine."""
