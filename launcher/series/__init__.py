"""Many runs from one config: sweeps, and walk-forward tests."""
