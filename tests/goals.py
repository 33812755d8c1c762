"""An environment that reports success, in a module that a subprocess imports quickly."""

from tests.tiny_envs import Counter


class Goal(Counter):
    """Reports `outcomes` in turn on its episodes' last steps, and other values on all others."""

    def __init__(self, outcomes=(True, False)):
        super().__init__(length=2)
        self.outcomes = outcomes

    def reset(self, **arguments):
        return super().reset(**arguments)[0], {"is_success": 5}

    def step(self, action):
        *result, info = super().step(action)
        outcome = self.outcomes[(self.steps // 2 - 1) % len(self.outcomes)] if result[2] else 9
        return *result, info | {"is_success": outcome, "time": 3}
