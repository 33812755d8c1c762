"""Checks what an algorithm declares about its variables, and turns it into rules by name."""

from collections.abc import Iterable

import keras

from a3c.algorithms.base import Algorithm
from a3c.errors import InputError
from a3c.networks.weights import Weights
from a3c.parameters.layout import Group, Target, UpdateRules


class UpdatePlan:
    """Holds an algorithm's groups and target copies, by the names of their variables.

    `weights` are all of its other shared variables.
    """

    def __init__(self, algorithm: Algorithm, weights: Weights) -> None:
        self._names: dict[int, list[str]] = {}  # two, if own_weights repeats one of the policy's
        for name, variable in weights.items():
            self._names.setdefault(id(variable), []).append(name)
        settings, declared = algorithm.settings, algorithm.variable_groups()
        self.groups = {
            key: Group(self._all_names(group.variables), group.max_gradient_norm, int(group.period))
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
                source_name = self._all_names([source])[0]
                name = f"target/{source_name}"
                while name in targets:
                    name += "_"
                self.copies[name] = copy
                targets[name] = Target(source_name, target.period, target.share)
        groups = list(self.groups.values())
        self.rules = UpdateRules(groups, settings.optimizer, settings.optimizer_epsilon, targets)

    def _all_names(self, variables: Iterable[keras.Variable]) -> list[str]:
        names = []
        for variable in variables:
            if id(variable) not in self._names:
                raise InputError(f"{variable.path} is not the policy's, so list it in own_weights")
            names += self._names[id(variable)]
        return list(dict.fromkeys(names))
