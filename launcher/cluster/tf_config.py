"""Makes a cluster from TF_CONFIG, which Kubeflow and other schedulers of TensorFlow jobs set."""

import os

import msgspec
import pydantic

from a3c.errors import InputError
from launcher.config.errors import explain
from launcher.config.schema import ClusterSpec
from launcher.protocol.tasks import CHIEF, Spec

_TRAINING_JOBS = ("chief", "master", "worker")  # in the order in which they become workers


class _Task(msgspec.Struct):
    type: str
    index: int = 0


class _Variable(msgspec.Struct):
    cluster: dict[str, list[str]] | None = None
    task: _Task | None = None


def spec_and_tasks() -> tuple[Spec, list[str]] | None:
    """Returns the spec and this launcher's tasks, or None if TF_CONFIG names no other launcher."""
    jobs, task = _read()
    if task and task.type == "evaluator":
        raise InputError(
            "TF_CONFIG: an evaluator has nothing to do, since the chief's launcher runs the "
            "config's `evaluation`. Remove the evaluator from the job"
        )
    if unknown := jobs.keys() - {"ps", "evaluator", *_TRAINING_JOBS}:
        raise InputError(f"TF_CONFIG: the job {min(unknown)} should be chief, worker or ps")
    sizes = {job: len(tasks) for job, tasks in jobs.items()} or dict.fromkeys(_TRAINING_JOBS, 1)
    if task and task.index not in range(sizes.get(task.type, 0)):
        raise InputError(f"TF_CONFIG: its cluster has no task {task.type} {task.index}")
    trainers = [(job, i) for job in _TRAINING_JOBS for i in range(len(jobs.get(job, ())))]
    if len(trainers) <= 1 and "ps" not in jobs:
        return None
    if not task:
        raise InputError("TF_CONFIG should have a task, which says what this launcher is to start")

    workers = [jobs[job][index] for job, index in trainers]
    # With no ps, the chief's launcher starts one on the chief's port, as a worker opens none.
    spec = {"ps": jobs.get("ps", workers[:1]), "worker": workers}
    try:
        ClusterSpec(ps=spec["ps"], worker=workers if "ps" in jobs else workers[1:])
    except pydantic.ValidationError as error:
        raise InputError(f"TF_CONFIG: {'; '.join(explain(error, ClusterSpec))}") from None
    if task.type == "ps":
        return spec, [f"ps {task.index}"]
    own = f"worker {trainers.index((task.type, task.index))}"
    return spec, ["ps 0", own] if own == CHIEF and "ps" not in jobs else [own]


def _read() -> tuple[Spec, _Task | None]:
    """Returns the jobs that have tasks, and this launcher's task."""
    try:
        fields = msgspec.json.decode(os.environ.get("TF_CONFIG") or "{}", type=dict)
        given = {key: value for key, value in fields.items() if value}
        variable = msgspec.convert(given, _Variable, strict=False)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"TF_CONFIG should be JSON with a cluster and a task: {error}") from None
    return {job: tasks for job, tasks in (variable.cluster or {}).items() if tasks}, variable.task
