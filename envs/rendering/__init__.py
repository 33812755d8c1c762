"""Takes pictures and videos of episodes."""
