"""Resolves a config. A setting comes from the first of these that has it.

`load_config` builds nothing:

1. the overrides, and then the file
2. the defaults that the run began with, if it is resumed
3. the domain's defaults

`resolve` goes on, with the data and the environment at hand:

4. the domain's defaults for its data
5. the settings of the run that a warm start comes from
6. what goals and demonstrations need
7. the domain's defaults for the observations

What is left has the algorithm's default, or else the schema's.
"""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pydantic
from gymnasium import Space
from gymnasium.vector import VectorEnv

from a3c import spaces
from a3c.config.encoders import choose_encoders, encoder_kinds
from a3c.config.trainer import policy_defaults
from a3c.errors import InputError, as_input_error
from a3c.storage import python_objects
from a3c.storage.saved_run import DEFAULTS_FILE, SavedRun
from a3c.storage.secrets import check_none_hidden, hiding_secrets_of, with_secrets, without_secrets
from a3c.storage.yaml import format_yaml
from envs.vector.normalizers import UnsavedStatistics, find_normalizers, skip_normalizers
from launcher.config.applicability import ignored_changes, refusals
from launcher.config.errors import explain
from launcher.config.schema import Config, EnvSettings
from launcher.domains import environments
from launcher.domains.base import Domain, PreparedData
from launcher.domains.lookup import declared_domain, describe_task, find_domain
from launcher.loading.fitting import with_attribute_types, with_demonstrations, with_hindsight
from launcher.loading.source import ConfigSource, assign_all, fill_in, locator, read_source
from launcher.loading.test_mode import for_test_mode
from launcher.runs.resume import stored_defaults
from launcher.runs.warm_start import WarmStart


def load_config(
    source: ConfigSource,
    overrides: Mapping[str, Any] | None = None,
    *,
    trust: bool = False,
    domain: Domain | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> Config:
    """Returns the checked config, or raises one `InputError` that lists all that is wrong.

    Args:
        domain: by default, the one that the environment names without being built.
        defaults: a stored run's, by dotted key.
    """
    data = read_source(source, trust=trust)
    assign_all(data, overrides or {})
    fill_in(data, defaults or {})
    problems = _environment_problems(env := data.setdefault("env", {}))
    if domain := domain or (declared_domain(env.get("id")) if isinstance(env, dict) else None):
        domain.resolve(data, locator(data.folder, overrides or {}))
    if isinstance(trainer := data.get("trainer"), dict) and trainer.get("demonstrations"):
        locate = locator(data.folder, overrides or {})
        trainer["demonstrations"] = locate("trainer.demonstrations", trainer["demonstrations"])
    of_algorithm = policy_defaults(data.get("trainer"))
    filled = fill_in(data, {f"policy.{key}": value for key, value in of_algorithm.items()})
    try:
        config = Config.model_validate(data)
    except pydantic.ValidationError as error:
        problems += explain(error, Config)
    else:
        # These are still defaults, which the later steps may replace.
        config.policy.model_fields_set.difference_update(key.split(".")[1] for key in filled)
        problems += _domain_problems(config, domain) or refusals(config, domain=domain)
    _refuse(problems)
    return config


@dataclass(frozen=True)
class Resolution:
    """Holds all that a launch has settled before it starts a process."""

    config: Config  # as the run stores it
    domain: Domain
    training_env: EnvSettings
    evaluation_env: EnvSettings | None
    spaces: tuple[Space, Space]
    digest: str | None  # of the data
    files: Mapping[str, bytes]  # for the run directory to keep
    warnings: list[str]


@contextlib.contextmanager
def resolve(
    source: ConfigSource, overrides: Mapping[str, Any], checked: Config, *, test_mode: bool
) -> Iterator[Resolution]:
    """Yields a launch's settings, and keeps the domain's data for as long as it runs.

    `checked` is from `load_config`, and says only which environment and which run to look at.
    """
    domain = find_domain(checked.env)
    stored = {} if test_mode else stored_defaults(checked.run)
    try:
        given = load_config(source, overrides, domain=domain, defaults=stored)
    except InputError:  # those defaults may not fit, as with another algorithm
        given = load_config(source, overrides, domain=domain)
    if test_mode:
        given = for_test_mode(given)
        domain = find_domain(given.env)

    with hiding_secrets_of(given.as_data()), domain.prepare(given) as prepared:
        config = prepared.config or given
        start = None if stored else WarmStart.find_if_here(config.run)

        with_all_wrappers = config.env.with_values({"skipped_wrappers": None})
        with environments.probe(with_all_wrappers.with_arguments(prepared.training_kwargs)) as env:
            own = environments.usable_spaces(config.env.name, env)
            config = config.with_values(_in_place_of_normalizers(config, env, own[0], start))
        if start:
            config = config.with_defaults(start.defaults(config))
        training_env = config.env.with_arguments(prepared.training_kwargs)
        config = with_demonstrations(with_hindsight(config, training_env, own[0]), own)
        config = with_attribute_types(config, training_env)
        config = domain.choose_defaults(config, own[0])
        if start:
            config = config.with_values(start.trainer_values(config, own))

        facts = {"domain": domain, "observation_space": own[0], "is_resuming": bool(stored)}
        _refuse(refusals(given, **facts))
        defaults = python_objects.to_plain(stored or _defaults_taken(given, config), {})
        yield Resolution(
            config.with_values({"env": config.env.with_arguments(prepared.stored_kwargs)}),
            domain,
            config.env.with_arguments(prepared.training_kwargs),
            _evaluation_env(config, prepared, own),
            own,
            prepared.digest,
            {**prepared.files, DEFAULTS_FILE: format_yaml(without_secrets(defaults)).encode()},
            ignored_changes(config, **facts),
        )


def load_saved_env(
    run: SavedRun,
    *,
    trust: bool,
    without: Collection[str] = (),
    overrides: Mapping[str, Any] | None = None,
) -> EnvSettings:
    """Returns the `env` section that a run was trained with, less the arguments in `without`.

    `overrides` has dotted keys that begin with "env.".
    """
    env, overrides = run.read_model()["env"], overrides or {}
    env["kwargs"] = {key: v for key, v in (env.get("kwargs") or {}).items() if key not in without}
    assign_all({"env": env}, dict.fromkeys(overrides))  # a replaced object need not be unpickled
    env = python_objects.from_plain(env, "env", pickle_path=run.objects_path, trust=trust)
    assign_all(data := {"env": (env := with_secrets(env, run.path, "env"))}, overrides)
    check_none_hidden(data)
    domain = declared_domain(env.get("id"))
    if domain:
        domain.resolve(data, locator(run.path, overrides))
    try:
        return Config.model_validate({"env": data["env"]}).env
    except pydantic.ValidationError as error:
        problems = "; ".join(explain(error, Config))
    raise InputError(problems if overrides else f"{run.model_path} is damaged: {problems}")


def _refuse(problems: list[str]) -> None:
    if problems:
        heading = [f"the config has {len(problems)} errors:"] if problems[1:] else []
        raise InputError("\n  ".join([*heading, *problems]))


def _environment_problems(section: Any) -> list[str]:
    try:
        environments.find(EnvSettings(id=section["id"], wrappers=section.get("wrappers")))
    except (pydantic.ValidationError, TypeError, KeyError):
        return []  # the schema reports these
    except InputError as error:
        return [str(error)]
    return []


def _domain_problems(config: Config, domain: Domain | None) -> list[str]:
    if domain and (needed := config.trainer.DOMAIN) and needed != domain.name:
        return [f"{config.trainer.algorithm} needs env.id to be {describe_task(needed)}"]
    return []


def _in_place_of_normalizers(
    config: Config, env: VectorEnv, space: Space, start: WarmStart | None
) -> dict[str, Any]:
    """Returns the settings that skip normalising wrappers, and have the network do their work."""
    is_trained_behind_them = start and start.keeps_normalizers and find_normalizers(env)
    if config.env.skipped_wrappers == [] or is_trained_behind_them:
        return {"env.skipped_wrappers": []}
    with as_input_error(f"env: {config.env.name}", UnsavedStatistics):
        names = skip_normalizers(env)
    values: dict[str, Any] = {"env.skipped_wrappers": names or None}
    parts, policy = list(spaces.leaves(space)) if names else [], config.policy
    if any(map(spaces.is_unscaled, parts)):
        values["policy.normalize_observations"] = True
    if any(spaces.is_image(part) and part.dtype.kind == "f" for part in parts):
        chosen = choose_encoders(space, policy.encoder) if policy.has_encoders else {}
        if "image" not in encoder_kinds(chosen):
            raise InputError(
                f"env: {' and '.join(names)} learns statistics that cannot be saved, and only the "
                "built-in image encoders normalise an image. Use one of those, or add "
                "gymnasium.wrappers:FlattenObservation to env.wrappers"
            )
        values["policy.center_images"] = True
    return values


def _evaluation_env(
    config: Config, prepared: PreparedData, trained: tuple[Space, Space]
) -> EnvSettings | None:
    if not config.evaluation:
        return None
    env = config.env.with_arguments({**config.evaluation.env_kwargs, **prepared.evaluation_kwargs})
    if not prepared.takes_any_size:
        with as_input_error("evaluation.env_kwargs", InputError):
            environments.check_same_spaces(env.name, environments.probe_spaces(env), trained)
    return env


def _defaults_taken(given: Config, resolved: Config) -> dict[str, Any]:
    """Returns what the `given` config left to defaults, of what shapes learning, by dotted key."""
    data = resolved.as_data()
    taken = {
        f"{name}.{key}": value
        for name in ("policy", "trainer")
        for key, value in data[name].items()
        if key not in {"kwargs", *getattr(given, name).model_fields_set}
    }
    for key in data["policy"]["kwargs"].keys() - given.policy.kwargs.keys():
        taken[f"policy.kwargs.{key}"] = data["policy"]["kwargs"][key]
    for key in {"skipped_wrappers", "agents"} - given.env.model_fields_set:
        taken[f"env.{key}"] = data["env"][key]
    if "features" in data["env"]["kwargs"].keys() - given.env.kwargs.keys():
        taken["env.kwargs.features"] = data["env"]["kwargs"]["features"]
    if "evaluation" not in given.model_fields_set:
        taken["evaluation"] = data["evaluation"]
    return taken
