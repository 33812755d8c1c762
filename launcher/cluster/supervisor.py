"""Keeps a cluster's tasks running, on any hosts, and ends them in the right order."""

import enum
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from logbook import Logger
from msgspec.structs import replace

from a3c.errors import InputError
from a3c.storage.checkpoints import latest_checkpoint, step_of
from launcher.cluster.restarts import Restarts
from launcher.monitoring.monitor import Monitor
from launcher.protocol.hosts import Ended, Hosts, Kill, Start, TaskEvent, Tell
from launcher.protocol.logs import FILE_ONLY
from launcher.protocol.messages import (
    Failure,
    Finished,
    Heartbeat,
    Joined,
    Order,
    Plan,
    Role,
    Stopped,
)
from launcher.protocol.tasks import CHIEF, Task
from launcher.runs.directory import RunDirectory

log = Logger(__name__)

_POLL_SECS = 0.1
_WORKER_GRACE_SECS = 15.0  # to finish a step of its environments, or to close them
_CHIEF_GRACE_SECS = 120.0  # and to save
_SAVING_ATTEMPTS = 3
_HOST_MARGIN_SECS = 1.0  # so that a task is not blamed for the silence of its whole host
_IN_FLIGHT_SECS = 3.0  # how long after a server's death its last heartbeat may still arrive
_START_UP_FACTOR = 4  # times `silence_secs`, since loading a library holds up every thread


class _Stage(enum.IntEnum):
    STARTING = enum.auto()
    TRAINING = enum.auto()
    STOPPED = enum.auto()
    FINISHED = enum.auto()
    DOWN = enum.auto()


_STAGE_AFTER = {Joined: _Stage.TRAINING, Stopped: _Stage.STOPPED, Finished: _Stage.FINISHED}


@dataclass
class _Slot:
    """Holds a task's state through all its restarts. Times are on the supervisor's clock."""

    task: Task
    restarts: Restarts
    stage: _Stage = _Stage.DOWN
    starts: int = 0
    has_joined: bool = False
    has_finished: bool = False
    due_at: float = 0.0
    heard_at: float = 0.0
    progress: int = 0
    progressed_at: float = 0.0
    deferred: Failure | None = None  # a failure that a lost server may yet explain
    deferred_at: float = 0.0

    @property
    def is_down(self) -> bool:
        return self.stage == _Stage.DOWN


class Supervisor:
    """Starts a cluster's tasks, restarts those that fail, and has the chief save last.

    It acts only through `hosts`, and reads the time only from `clock`. docs/faults.md has the
    rules.
    """

    def __init__(
        self,
        plan: Plan,
        tasks: list[Task],
        hosts: Hosts,
        monitor: Monitor,
        should_stop: Callable[[], bool],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._plan, self._settings = plan, plan.config.cluster
        self._hosts, self._monitor, self._should_stop = hosts, monitor, should_stop
        self._clock = clock
        self._slots = {t.name: _Slot(t, Restarts(self._settings.max_restarts)) for t in tasks}
        self._servers, self._workers, self._evaluators, self._actors = (
            [slot for slot in self._slots.values() if slot.task.job == job]
            for job in ("ps", "worker", "evaluator", "actor")
        )
        self._saved_step, self._attributes = plan.start_step, dict(plan.attributes)
        self._rollbacks: Counter[int] = Counter()
        self._has_model = False  # whether the running servers hold one
        self._is_ending = self._is_saved = False
        self._now, self._last_tick, self._complete_at = 0.0, self._clock(), 0.0

    def run(self) -> None:
        """Supervises the run to its end, and kills every process. Failures go to the monitor."""
        try:
            self._wait(lambda: self._should_stop() or all(map(self._hosts.has, self._slots)))
            while not self._train_and_save() and not self._should_stop():
                pass  # the servers were lost before the last save
            for evaluator in self._evaluators:
                self._finish_evaluating(evaluator)
            self.stop_actors()
        finally:
            for slot in self._slots.values():
                self._kill(slot)

    def poll(self) -> None:
        """Does one round of supervision without waiting, for a cluster that has only actors."""
        if not self._should_stop():
            self._start_what_is_due()
        self._tick(0)

    def stop_actors(self) -> None:
        """Stops the actors that have joined, and gives them time to close their environments."""
        self._is_ending = True
        joined = [actor for actor in self._actors if actor.has_joined]
        for actor in joined:
            self._tell(actor, Order.STOP)
        self._wait(lambda: all(actor.is_down for actor in joined), _WORKER_GRACE_SECS)

    def _train_and_save(self) -> bool:
        """Returns False if the servers were lost before the last save."""

        def is_over() -> bool:
            has_ended = (w.stage == _Stage.STOPPED or w.has_finished for w in self._workers)
            if self._should_stop() or any(has_ended):
                return True
            self._start_what_is_due()
            return False

        self._is_ending = False
        try:
            self._wait(is_over)
        finally:  # a fault of the launcher's is no reason to lose the model
            self._is_ending = True
            self._stop_workers()
            self._save_last()
        return self._has_model or self._is_saved

    def _start_what_is_due(self) -> None:
        """Starts the servers together, and the other tasks only once the servers have started."""
        if self._servers and self._servers[0].is_down:
            if not all(map(self._is_due, self._servers)):
                return
            for server in self._servers:
                self._start(server, Role.FRESH)
        for slot in filter(self._is_due, self._workers + self._evaluators + self._actors):
            self._start(slot, Role.REJOINING if self._has_model else Role.FRESH)

    def _is_due(self, slot: _Slot) -> bool:
        is_waiting = slot.is_down and not slot.deferred and slot.due_at <= self._now
        return is_waiting and self._hosts.has(slot.task.name)

    def _start(self, slot: _Slot, role: Role) -> None:
        if slot.task.name == CHIEF and slot.starts:
            self._find_last_save()
        slot.stage, slot.progress = _Stage.STARTING, 0
        slot.has_joined = slot.has_finished = False
        slot.heard_at = slot.progressed_at = self._now
        seed = self._plan.config.run.seed
        assert seed is not None
        state = self._saved_step, slot.starts, self._attributes
        self._hosts.send(Start(slot.task.name, role, seed, *state))
        slot.starts += 1

    def _find_last_save(self) -> None:
        checkpoints = RunDirectory(self._plan.run_dir).checkpoints
        try:
            checkpoint = latest_checkpoint(checkpoints, to_continue=True)
        except InputError:
            if not self._has_model:
                raise
            checkpoint = None  # the live model is about to be saved anew
        self._saved_step = step_of(checkpoint) if checkpoint else 0

    def _kill(self, slot: _Slot) -> None:
        if not slot.is_down:
            self._hosts.send(Kill(slot.task.name))
        slot.stage = _Stage.DOWN

    def _tell(self, slot: _Slot, *orders: Order) -> None:
        for order in orders:
            self._hosts.send(Tell(slot.task.name, order))

    def _stop_workers(self) -> None:
        """Stops the other workers first, so that the chief's last checkpoint has all their work."""
        for slot in self._workers + self._evaluators + self._actors:
            self._tell(slot, Order.STOP)
        others = self._workers[1:]
        self._wait(lambda: all(w.stage != _Stage.TRAINING for w in others), _WORKER_GRACE_SECS)
        for worker in others:
            if worker.stage == _Stage.TRAINING:
                log.warning("{} did not stop in time, and is being killed", worker.task.name)
            if worker.stage <= _Stage.TRAINING:
                self._kill(worker)

    def _save_last(self) -> None:
        """Has the chief save. If it cannot, starts a new one to do only that."""
        chief = self._workers[0]
        for _ in range(_SAVING_ATTEMPTS):
            if not self._has_model:
                return
            if not chief.has_joined or (chief.is_down and not chief.has_finished):
                self._kill(chief)
                self._start(chief, Role.SAVING)
            self._tell(chief, Order.STOP, Order.OTHERS_STOPPED)
            self._wait(lambda: chief.stage != _Stage.TRAINING, _WORKER_GRACE_SECS)
            if chief.stage != _Stage.TRAINING:
                self._wait(lambda: chief.stage >= _Stage.FINISHED, _CHIEF_GRACE_SECS)
            if chief.has_finished:
                self._wait(lambda: all(w.is_down for w in self._workers), _WORKER_GRACE_SECS)
                return
            if not chief.is_down:
                log.warning("{} did not stop in time, and is being killed", chief.task.name)
                self._kill(chief)
        if self._has_model:
            self._monitor.handle(Failure(chief.task.name, "it could not save the last checkpoint"))

    def _finish_evaluating(self, evaluator: _Slot) -> None:
        """Waits for the last weights to be scored, without limit unless the run is stopped."""
        if self._should_stop():
            self._tell(evaluator, Order.HURRY)
        elif evaluator.is_down and self._has_model:
            self._start(evaluator, Role.REJOINING)
        self._tell(evaluator, Order.STOP, Order.OTHERS_STOPPED)
        self._wait(lambda: evaluator.stage >= _Stage.FINISHED or self._should_stop())
        self._tell(evaluator, Order.HURRY)
        self._wait(lambda: evaluator.stage in (_Stage.STARTING, _Stage.DOWN), _WORKER_GRACE_SECS)

    def _wait(self, until: Callable[[], bool], timeout: float = math.inf) -> None:
        """Handles events until `until` holds or the time is up, and no failure is deferred."""
        deadline = self._now + timeout
        slots = self._slots.values()
        while (not until() and self._now < deadline) or any(slot.deferred for slot in slots):
            self._tick(_POLL_SECS)

    def _tick(self, timeout: float) -> None:
        events = self._hosts.receive(timeout)
        # Time for which this process was suspended, or in a callback, counts against nobody.
        self._now += min(1.0, self._clock() - self._last_tick)
        self._last_tick = self._clock()
        # The servers first: their death explains the workers' errors.
        for event in sorted(events, key=lambda event: self._slots[event.task].task.job != "ps"):
            self._handle(event)
        self._pass_on_attributes()
        self._check_for_hangs()
        self._check_hosts()
        self._charge_deferred()

    def _handle(self, event: TaskEvent) -> None:
        slot, message = self._slots[event.task], event.message
        if slot.is_down or event.attempt != slot.starts - 1:
            return  # from a process that has since been killed
        slot.heard_at = self._now
        match message:
            case Heartbeat():
                if message.progress != slot.progress:
                    slot.progress, slot.progressed_at = message.progress, self._now
            case Ended() if slot.stage == _Stage.FINISHED:
                self._kill(slot)
            case Ended():
                self._recover(slot, Failure(event.task, message.cause), message.is_host_lost)
            case Failure(is_lost_connection=True):
                self._defer(slot, message)
            case Failure():
                self._recover(slot, message)
            case _:
                slot.stage = _STAGE_AFTER.get(type(message), slot.stage)
                slot.has_finished |= isinstance(message, Finished)
                self._is_saved |= slot.has_finished and event.task == CHIEF
                if isinstance(message, Joined):
                    slot.has_joined = True
                    self._has_model |= slot.task.job != "actor"
                    for joined in [slot, *self._servers]:  # servers send no `Joined`
                        joined.restarts.note_joining(self._now)
                self._monitor.handle(message, event.task)

    def _pass_on_attributes(self) -> None:
        if (newest := self._attributes | self._monitor.attributes) != self._attributes:
            self._attributes = newest
            for worker in self._workers:  # the chief tells the actors
                self._hosts.send(Tell(worker.task.name, newest))

    def _check_for_hangs(self) -> None:
        trainer = self._plan.config.trainer
        stall_secs = self._settings.stall_secs + (trainer.sync_timeout if trainer.sync else 0)
        for slot in self._slots.values():
            job, silence_secs = slot.task.job, self._settings.silence_secs
            if slot.is_down:
                continue
            if slot.stage == _Stage.STARTING and not (job == "ps" and slot.progress):
                silence_secs *= _START_UP_FACTOR
            if job in ("worker", "evaluator") and slot.task.name != CHIEF and not self._has_model:
                slot.progressed_at = self._now  # it is waiting for the chief to make the model
            # At the end, workers have deadlines of their own.
            is_working = job == "evaluator" or (job != "ps" and not self._is_ending)
            if self._now - slot.heard_at > silence_secs + _HOST_MARGIN_SECS:
                cause = f"it was silent for {silence_secs:g} s (cluster.silence_secs)"
                self._recover(slot, Failure(slot.task.name, cause))
            elif is_working and self._now - slot.progressed_at > stall_secs:
                cause = f"it made no progress for {stall_secs:g} s (cluster.stall_secs)"
                slot.restarts.exclude_stalled_time(stall_secs)
                self._defer(slot, Failure(slot.task.name, cause))

    def _check_hosts(self) -> None:
        """Fails the run if a needed host stays away: any at first, and later only a server's."""
        has_begun = any(server.starts for server in self._servers)
        needed = self._servers if has_begun else self._slots.values()
        missing = [slot.task.name for slot in needed if not self._hosts.has(slot.task.name)]
        if not missing:
            self._complete_at = self._now
        elif self._now - self._complete_at > self._settings.host_secs:
            cause = f"no host offered it for {self._settings.host_secs:g} s (cluster.host_secs)"
            self._monitor.handle(Failure(", ".join(missing), cause))

    def _defer(self, slot: _Slot, failure: Failure) -> None:
        """Kills a task, but does not blame it yet.

        A lost connection or a stall is often the first sign of a dead server. If one is found dead,
        the failure is forgotten. If all are heard from afterwards, it is the task's own.
        """
        self._kill(slot)
        slot.deferred, slot.deferred_at = failure, self._now

    def _charge_deferred(self) -> None:
        """Blames each task whose failure all the servers have outlived."""
        heard_at = min((server.heard_at for server in self._servers), default=math.inf)
        for slot in self._slots.values():
            if (failure := slot.deferred) and heard_at > slot.deferred_at + _IN_FLIGHT_SECS:
                slot.deferred = None
                self._recover(slot, failure)

    def _recover(self, slot: _Slot, failure: Failure, is_host_lost: bool = False) -> None:
        """Counts a failure against its task, and schedules a restart or fails the run."""
        is_fatal = failure.is_bad_input or self._is_ending or not self._monitor.has_joined
        if failure.error_type and is_fatal:
            self._monitor.handle(failure)
            return  # the process goes on, and if it is the chief, saves
        # Servers that are lost before the last save start again, even at the end of training.
        is_needed = not self._is_ending or (slot.task.job == "ps" and not self._is_saved)
        will_restart = is_needed and not self._should_stop()
        reason = None if is_host_lost else slot.restarts.reason_to_give_up(failure, self._now)
        if reason is not None and will_restart:
            self._monitor.handle(replace(failure, cause=failure.cause + reason))
            if failure.error_type:
                return
        else:
            if failure.details:
                log.error("{} failed: {}", failure.process, failure.details, extra=FILE_ONLY)
            sequel = ". Restarting it" if will_restart else ""
            log.warning("{} failed: {}{}", failure.process, failure.in_brief, sequel)
        self._monitor.board.note_failure(slot.task.name, failure.cause)
        self._kill(slot)
        slot.due_at = self._now + slot.restarts.pause(self._now)
        if slot.task.job == "ps":
            self._roll_back()

    def _roll_back(self) -> None:
        """Kills every task, so that no server keeps weights from after the checkpoint."""
        had_model, self._has_model = self._has_model, False
        for slot in self._slots.values():
            self._kill(slot)
            slot.has_finished, slot.deferred = False, None
        self._find_last_save()
        is_up_to_date = self._is_ending and self._saved_step >= self._monitor.step
        if had_model and not (self._is_saved or is_up_to_date):
            log.warning("The model goes back to its last save, at step {:,}", self._saved_step)
            self._monitor.rewind(self._saved_step)
            self._rollbacks[self._saved_step] += 1
            if self._rollbacks[self._saved_step] > self._settings.max_restarts:
                cause = "they keep being lost before the next save. Lower run.save_secs"
                self._monitor.handle(Failure("the servers", cause))
