"""Turns what an algorithm declares about its variables into the servers' rules of an update."""

import keras

from a3c.algorithms.base import Algorithm
from a3c.errors import InputError
from a3c.networks.weights import Weights
from a3c.parameters.rules import Group, Target, UpdateRules


class UpdatePlan:
    """Holds an algorithm's groups and target copies, by the names of their variables.

    `weights` are all of its other shared variables.
    """

    def __init__(self, algorithm: Algorithm, weights: Weights) -> None:
        self._names = {id(variable): name for name, variable in weights.items()}
        settings, declared = algorithm.settings, algorithm.variable_groups()
        self.groups = {
            key: Group([self._name(v) for v in group.variables], group.max_gradient_norm)
            for key, group in declared.items()
        }
        self.rates = [group.learning_rate for group in declared.values()]  # names of schedules
        if unknown := set(self.rates) - settings.schedules().keys():
            raise InputError(f"a group's learning rate, {min(unknown)}, is not a schedule setting")
        grouped = [name for group in self.groups.values() for name in group.names]
        for name, variable in weights.items():
            if (count := grouped.count(name)) != variable.trainable:
                needed = "one" if variable.trainable else "none, as it is not trainable"
                raise InputError(f"{name} is in {count} variable groups, and must be in {needed}")

        self.copies: Weights = {}
        targets = {}
        for target in algorithm.target_copies():
            for source, copy in zip(target.source.weights, target.copy.weights, strict=True):
                if id(copy) in self._names:
                    raise InputError(f"leave the target copy {copy.path} out of own_weights")
                name = f"target/{self._name(source)}"
                while name in targets:
                    name += "_"
                self.copies[name] = copy
                targets[name] = Target(self._name(source), target.period, target.share)
        groups = list(self.groups.values())
        self.rules = UpdateRules(groups, settings.optimizer, settings.optimizer_epsilon, targets)

    def _name(self, variable: keras.Variable) -> str:
        if id(variable) not in self._names:
            raise InputError(f"{variable.path} is not the policy's, so list it in own_weights")
        return self._names[id(variable)]
