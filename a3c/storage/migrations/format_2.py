"""Migrates from format 1, which releases 0.1.0 and 0.2.0 wrote.

Format 2 has `defaults.yaml` and `launches.yaml` in every run, and knows prices by their cells.
"""

import contextlib
import json
from pathlib import Path
from typing import Any

from a3c.storage.migrations import format_2_corrections
from a3c.storage.migrations.folder import Folder
from a3c.storage.migrations.pickles import with_moves

# What `Trading-v0` did in 0.1.0. The launcher of 0.2.0 wrote these arguments out.
_TRADING_RULES = {"universe": "common", "rebalance_band": None}
_CHOSEN_BY_DOMAINS = {
    "policy": ("normalize_observations", "initial_std"),
    "trainer": ("learning_rate", "entropy_weight", "normalize_returns", "normalize_advantages"),
}

_LAUNCHER = "agent_strategy backtesting evaluation exporting launcher results solving testing"
_MOVED_MODULES = {
    "a3c.agent": "a3c",
    **{f"a3c.{name}": f"a3c.config.{name}" for name in ("schedules", "schema", "settings")},
    **{f"envs.trading.prices.{name}": "envs.trading" for name in ("panel", "reader")},
    **{f"launcher.{name}": "launcher" for name in _LAUNCHER.split()},
}
_RENAMED = {("a3c.settings", "TrainerSettings"): ("a3c.config.trainer", "ActorCriticSettings")}
_ENVS = "atari batch_info camera old_gym pictures scores subprocesses two_player video"
_OURS = (  # any other module under `envs` may be the user's
    *("a3c.", "launcher."),
    *(f"envs.{name}." for name in ("planning", "tables", "trading", *_ENVS.split())),
)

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
    is_first_release = not profile.get("rules_revision")
    folder.corrections += format_2_corrections.of_run(stored, is_trading, is_first_release)

    if stored is config:
        _write_once(folder, "launches.yaml", [{"seed": config["run"]["seed"], "config": config}])
    defaults = _chosen_by_domains(stored)
    if is_trading and "evaluation" in stored:
        defaults["evaluation"] = stored["evaluation"]
    if is_direct:
        defaults |= _keep_trading_rules(stored) | _keep_trading_rules(model)
        model["data_digest"] = None
    _write_once(folder, "defaults.yaml", defaults)
    if stored is config:
        folder.write_yaml("config.yaml", config)
    if objects := folder.read("objects.pkl"):
        with contextlib.suppress(ValueError, IndexError):  # loading it will report the damage
            folder.write("objects.pkl", with_moves(objects, _moved))
    if "rules_revision" in profile:
        del profile["rules_revision"]
        folder.write("training.json", json.dumps(profile).encode())
    folder.write_yaml("model.yaml", model)  # last, as its digest tells that the rest is to do


def _migrate_series(folder: Folder) -> None:
    if not _is_config(plan := folder.read_yaml("plan.yaml")):
        return
    is_first_release = "has_trading_defaults" not in plan
    has_new_defaults = plan.pop("has_trading_defaults", False)
    is_trading = "source" in plan
    folder.corrections += format_2_corrections.of_run(plan, is_trading, is_first_release)

    defaults = {}
    if is_trading and not has_new_defaults:
        defaults = {"policy.network": plan["policy"]["network"], **_keep_trading_rules(plan)}
    swept = (plan.get("sweep") or {}).get("parameters", {})
    if is_first_release and "trainer.algorithm" not in swept:
        defaults |= _chosen_by_domains(plan)
    _write_once(folder, "defaults.yaml", defaults)
    if is_trading and (journal := folder.read("study.jsonl")):
        # A trial with no final state is scored again, and its runs are not trained again.
        lines = [line for line in journal.splitlines(keepends=True) if not _completes_trial(line)]
        folder.write("study.jsonl", b"".join(lines))
        folder.corrections.append("Running the sweep again scores its trials again.")
    folder.write_yaml("plan.yaml", plan | {"data_digest": None})


def _is_config(data: Any) -> bool:
    sections = ("env", "policy", "trainer")
    return isinstance(data, dict) and all(isinstance(data.get(name), dict) for name in sections)


def _read_json(folder: Folder, name: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError, TypeError):
        return dict(json.loads(folder.read(name) or b""))
    return {}


def _write_once(folder: Folder, name: str, data: Any) -> None:
    if folder.read(name) is None:
        folder.write_yaml(name, data)


def _chosen_by_domains(config: dict[str, Any]) -> dict[str, Any]:
    """Returns the values that may have been defaults. Format 1 does not say which were given."""
    chosen = {
        f"{section}.{key}": config[section][key]
        for section, keys in _CHOSEN_BY_DOMAINS.items()
        for key in keys
        if key in config[section]
    }
    if isinstance(network := config["policy"].get("network"), str):
        chosen["policy.network"] = network
    if network == "trading":
        chosen |= {f"policy.kwargs.{k}": value for k, value in config["policy"]["kwargs"].items()}
    return chosen


def _keep_trading_rules(config: dict[str, Any]) -> dict[str, Any]:
    """Writes out the arguments whose defaults have changed, and returns them by dotted key."""
    kwargs = config["env"]["kwargs"]
    if isinstance(data := kwargs.get("data"), dict):  # 0.1.0 read the ticker ON as True
        kwargs["data"] = {str(name): source for name, source in data.items()}
    has_weights = kwargs.get("actions", "orders") != "orders" and (
        kwargs.get("order_size") is None or str(kwargs["order_size"]).strip().endswith("%")
    )
    names = _TRADING_RULES if has_weights else ["universe"]
    return {f"env.kwargs.{name}": kwargs.setdefault(name, _TRADING_RULES[name]) for name in names}


def _completes_trial(line: bytes) -> bool:
    with contextlib.suppress(ValueError):
        entry = json.loads(line)
        return (entry.get("op_code"), entry.get("state")) == (_SET_STATE, _COMPLETE)
    return False


def _moved(module: str, name: str | None) -> tuple[str, str | None]:
    if name:
        return _RENAMED.get((module, name)) or (_MOVED_MODULES.get(module, module), name)
    # cloudpickle imports any module of ours whose name a function happens to use.
    path = Path(__file__).parents[3].joinpath(*module.split("."))
    is_there = path.with_suffix(".py").exists() or (path / "__init__.py").exists()
    is_gone = f"{module}.".startswith(_OURS) and not is_there
    return module.partition(".")[0] if is_gone else module, None
