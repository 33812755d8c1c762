"""Migrates from format 1, which releases 0.1.0 and 0.2.0 wrote.

Format 2 adds `defaults.yaml` and `evaluated.json`, stores no secrets, and knows prices by a digest
of their cells. Checkpoints, replay buffers, metrics, episodes and looks are unchanged.
"""

import contextlib
import json
import re
import warnings
from pathlib import Path
from typing import Any

from a3c.errors import InputError
from a3c.storage.best import RECORD_FILE, record_of
from a3c.storage.checkpoints import latest_checkpoint, step_of
from a3c.storage.migrations import format_2_corrections as corrections
from a3c.storage.migrations.folder import Folder
from a3c.storage.migrations.pickles import with_moves
from a3c.storage.secrets import advice_for, hidden_values, remember, without_secrets

# What `Trading-v0` did in 0.1.0. The launcher of 0.2.0 wrote these arguments out.
_TRADING_RULES = {"universe": "common", "rebalance_band": None}
# Its weights were trained behind any wrapper that normalises, which a factory may hide.
_WRAPPERS_KEPT: dict[str, Any] = {"env.skipped_wrappers": []}
_CHANGED_DEFAULTS = {
    "policy": ("normalize_observations", "initial_std"),
    "trainer": (
        *("learning_rate", "entropy_weight", "normalize_returns", "normalize_advantages"),
        *("rollout_length", "discount", "optimizer_epsilon"),
        *("batch_size", "updates_per_step", "n_steps", "target_entropy"),
    ),
}

_LAUNCHER = "agent_strategy backtesting evaluation exporting launcher results solving testing"
_MOVED_MODULES = {
    "a3c.agent": "a3c",
    "a3c.config.algorithm": "a3c.config.trainer",
    "a3c.algorithms.declarations": "a3c.algorithms.base",
    "a3c.algorithms.unreal": "a3c.algorithms.a3c",
    **{f"a3c.algorithms.{name}": "a3c.algorithms.actor_critic" for name in ("batches", "losses")},
    **{f"a3c.{name}": f"a3c.config.{name}" for name in ("schedules", "schema", "settings")},
    **{f"envs.trading.prices.{name}": "envs.trading" for name in ("panel", "reader")},
    **{f"launcher.{name}": "launcher" for name in _LAUNCHER.split()},
}
_MOVED_CLASSES = {
    "ReplaySettings": "a3c.algorithms.off_policy",
    "Sequences": "a3c.algorithms.ppo",
    **{
        f"{name}Settings": f"a3c.algorithms.{name.lower()}"
        for name in ("A3C", "PPO", "IMPALA", "DQN", "SAC", "GAZ")
    },
}
_RENAMED = {("a3c.settings", "TrainerSettings"): ("a3c.config.trainer", "ActorCriticSettings")}
_ENVS = "atari batch_info camera old_gym pictures scores subprocesses two_player video"
_OURS = (  # any other module under `envs` may be the user's
    *("a3c.", "launcher."),
    *(f"envs.{name}." for name in ("planning", "tables", "trading", *_ENVS.split())),
)

_FRACTIONS = {
    *("stop_loss", "drawdown_call", "volatility_target"),
    *("cash_rate", "funding_rate", "borrow_rate"),
}
_SAVE_SECS = 600  # the old default
_SET_STATE, _COMPLETE = 6, 1  # as Optuna's journal numbers them


def migrate(folder: Folder) -> None:
    if folder.is_series:
        _migrate_series(folder)
    else:
        _migrate_run(folder)


def _migrate_run(folder: Folder) -> None:
    model, config = folder.read_yaml("model.yaml"), folder.read_yaml("config.yaml")
    if not _is_config(model):
        return  # it never started, or whoever opens it will report the damage
    profile = _read_json(folder, "training.json")
    is_trading = bool(profile) or str(model["env"].get("id")).endswith("Trading-v0")
    is_direct = is_trading and bool(model.get("data_digest"))  # with no user's code around it
    stored = config if _is_config(config) else model
    has_wins = b'"win_rate"' in (folder.read("metrics.jsonl") or b"")
    is_game = has_wins and not is_trading and model["trainer"].get("algorithm") != "gaz"
    folder.corrections += corrections.of_any_run(stored, is_game=is_game)
    if is_trading:
        folder.corrections += corrections.of_trading(
            stored["env"]["kwargs"],
            is_direct=is_direct,
            is_first_release=not profile.get("rules_revision"),
        )
    defaults = _WRAPPERS_KEPT | _earlier_defaults(stored)
    if "evaluation" in stored:
        defaults["evaluation"] = stored["evaluation"]
    if is_direct:
        defaults |= _trading_rules(stored)
        model["data_digest"] = None
    _keep_defaults(folder, defaults, stored, model)

    if stored is config:
        remember(folder.path, config)  # for the command that is opening the run
        _migrate_launches(folder, config, is_game=is_game)
        folder.write_yaml("config.yaml", _migrated_config(config, folder.corrections))
    if log := folder.read("train.log"):
        text = without_secrets(log.decode(errors="surrogateescape"))
        folder.write("train.log", text.encode(errors="surrogateescape"))
    if objects := folder.read("objects.pkl"):
        with contextlib.suppress(ValueError, LookupError):  # loading it will report the damage
            folder.write("objects.pkl", with_moves(objects, _moved))
    if profile.pop("rules_revision", None) is not None:
        folder.write("training.json", json.dumps(profile).encode())
    _record_evaluations(folder)
    folder.write_yaml("model.yaml", _migrated_config(model, []))


def _migrate_series(folder: Folder) -> None:
    if not _is_config(plan := folder.read_yaml("plan.yaml")):
        return
    is_first_release = "has_trading_defaults" not in plan
    has_new_defaults = plan.pop("has_trading_defaults", False)
    is_trading = "source" in plan
    is_direct = is_trading and str(plan["env"]["id"]).endswith("Trading-v0")
    folder.corrections += corrections.of_any_run(plan, is_game=False)
    if is_trading:
        folder.corrections += corrections.of_trading(
            plan["env"]["kwargs"], is_direct=is_direct, is_first_release=is_first_release
        )
    defaults = dict(_WRAPPERS_KEPT)
    if not is_trading:
        defaults["evaluation"] = plan.get("evaluation")
    if is_direct and not has_new_defaults:
        defaults |= {"policy.network": plan["policy"]["network"], **_trading_rules(plan)}
    if is_first_release and "trainer.algorithm" not in (plan["sweep"] or {}).get("parameters", {}):
        defaults |= _earlier_defaults(plan)
    _keep_defaults(folder, defaults, plan)
    if is_trading and (journal := folder.read("study.jsonl")):
        # A trial with no final state is scored again, and its runs are not trained again.
        lines = [line for line in journal.splitlines(keepends=True) if not _completes_trial(line)]
        folder.write("study.jsonl", b"".join(lines))
        folder.corrections.append("Running the sweep again scores its trials by these rules.")
    plan = _migrated_config(plan | {"data_digest": None}, folder.corrections)
    folder.write_yaml("plan.yaml", plan)


def _migrated_config(config: dict[str, Any], told: list[str]) -> dict[str, Any]:
    migrated: dict[str, Any] = without_secrets(config)
    migrated["env"].setdefault("skipped_wrappers", [])
    if str(migrated["env"]["id"]).endswith("Trading-v0"):
        evaluation = migrated.get("evaluation") or {}
        for kwargs in (migrated["env"]["kwargs"], evaluation.get("env_kwargs", {})):
            kwargs |= {name: _as_percentage(kwargs[name]) for name in kwargs.keys() & _FRACTIONS}
    if migrated.get("run", {}).get("save_secs") == _SAVE_SECS:
        migrated["run"]["save_secs"] = "auto"
    if hidden := hidden_values(migrated):
        told.append(f"Its secrets are no longer stored. Set {advice_for(hidden)}.")
    return migrated


def _as_percentage(value: Any) -> Any:
    """Writes a fraction above 1 as a percentage, since a bare one is now taken for a mistake."""
    if isinstance(value, dict):
        return {name: _as_percentage(own) for name, own in value.items()}
    return f"{100 * value:g}%" if isinstance(value, int | float) and value > 1 else value


def _migrate_launches(folder: Folder, config: dict[str, Any], *, is_game: bool) -> None:
    launches = folder.read_yaml("launches.yaml")
    if folder.read("launches.yaml") is None:
        launches = [{"seed": config["run"].get("seed"), "config": config}]
    secret_keys: set[str] = set()
    with contextlib.suppress(LookupError, TypeError, AttributeError):  # resuming reports damage
        for launch in launches:
            if "config" in launch:
                launch["config"] = _migrated_config(launch["config"], [])
                if is_game:  # as every game was trained. The next launch tells from the game
                    launch["config"]["env"]["agents"] = "competitive"
                secret_keys |= hidden_values(launch["config"]).keys()
            for index, change in enumerate(launch.get("changes", [])):
                # A shortened value may hold half of a password, which no rule could find.
                if (key := change.partition(" ")[0]) in secret_keys:
                    launch["changes"][index] = f"{key} changed"
        folder.write_yaml("launches.yaml", launches)


def _record_evaluations(folder: Folder) -> None:
    """Records how far the evaluator got, which decides whether `best/` stands for the run."""
    with contextlib.suppress(InputError), warnings.catch_warnings(action="ignore"):
        if folder.read(RECORD_FILE) or not (best := latest_checkpoint(folder.path / "best")):
            return
        scored = re.findall(rb'"evaluation_env_steps": (\d+)', folder.read("metrics.jsonl") or b"")
        last_step = int(scored[-1]) if scored else step_of(best)
        summary = _read_json(folder, "summary.json")
        if summary.get("best_return") is not None:  # a stopped run made no last evaluation
            last_step = summary["env_steps"]
        folder.write(RECORD_FILE, record_of(best, last_step))


def _is_config(data: Any) -> bool:
    sections = ("env", "policy", "trainer")
    return isinstance(data, dict) and all(isinstance(data.get(name), dict) for name in sections)


def _read_json(folder: Folder, name: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError, TypeError):
        return dict(json.loads(folder.read(name) or b""))
    return {}


def _keep_defaults(folder: Folder, defaults: dict[str, Any], *configs: dict[str, Any]) -> None:
    """Stores the defaults, unless a first attempt has, and writes out the arguments among them."""
    if folder.read("defaults.yaml") is None:
        folder.write_yaml("defaults.yaml", without_secrets(defaults))
    kept = folder.read_yaml("defaults.yaml") or {}
    for kwargs in (config["env"]["kwargs"] for config in configs if "env.kwargs.universe" in kept):
        for name in _TRADING_RULES:
            if f"env.kwargs.{name}" in kept:
                kwargs.setdefault(name, kept[f"env.kwargs.{name}"])
        if isinstance(data := kwargs.get("data"), dict):  # 0.1.0 read the ticker ON as True
            kwargs["data"] = {str(name): source for name, source in data.items()}


def _earlier_defaults(config: dict[str, Any]) -> dict[str, Any]:
    """Returns the values that may have been defaults. Format 1 does not say which were given."""
    chosen = {
        f"{section}.{key}": config[section][key]
        for section, keys in _CHANGED_DEFAULTS.items()
        for key in keys
        if key in config[section]
    }
    if isinstance(network := config["policy"].get("network"), str):
        chosen["policy.network"] = network
    if config["policy"].get("encoder") == "auto":  # which goals would now make "flat"
        chosen["policy.encoder"] = "auto"
    if config["trainer"].get("algorithm") == "sac":
        chosen["trainer.actor_period"] = 1
    if network == "trading":
        chosen |= {f"policy.kwargs.{k}": value for k, value in config["policy"]["kwargs"].items()}
    return chosen


def _trading_rules(config: dict[str, Any]) -> dict[str, Any]:
    """Returns the arguments whose defaults have changed, by dotted key."""
    kwargs = config["env"]["kwargs"]
    has_weights = kwargs.get("actions", "orders") != "orders" and (
        kwargs.get("order_size") is None or str(kwargs["order_size"]).strip().endswith("%")
    )
    names = _TRADING_RULES if has_weights else ["universe"]
    return {f"env.kwargs.{name}": kwargs.get(name, _TRADING_RULES[name]) for name in names}


def _completes_trial(line: bytes) -> bool:
    with contextlib.suppress(ValueError):
        entry = json.loads(line)
        return (entry.get("op_code"), entry.get("state")) == (_SET_STATE, _COMPLETE)
    return False


def _moved(module: str, name: str | None) -> tuple[str, str | None]:
    if module.startswith("a3c.") and name in _MOVED_CLASSES:
        return _MOVED_CLASSES[name], name
    if name:
        return _RENAMED.get((module, name)) or (_MOVED_MODULES.get(module, module), name)
    # cloudpickle imports any module of ours whose name a function happens to use.
    path = Path(__file__).parents[3].joinpath(*module.split("."))
    is_there = path.with_suffix(".py").exists() or (path / "__init__.py").exists()
    is_gone = f"{module}.".startswith(_OURS) and not is_there
    return module.partition(".")[0] if is_gone else module, None
