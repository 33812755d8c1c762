"""Which weights stand for a run, whatever has happened to `best/`."""

import itertools
import shutil
from pathlib import Path

import pytest

from a3c.storage.best import forget_evaluations_after, record_evaluation
from a3c.storage.checkpoints import PARTS, adding_checkpoint, file_of, step_of
from a3c.storage.saved_run import SavedRun
from launcher import Launcher, evaluate
from launcher.config.schema import RunSettings
from launcher.runs.directory import RunDirectory
from launcher.runs.remote import as_local
from launcher.runs.warm_start import WarmStart
from tests.runs import local_config, train
from tests.tiny_envs import Counter

pytestmark = pytest.mark.filterwarnings("error:.*weights are used")

RUN = Path("run")


def save(folder, step, content="weights"):
    with adding_checkpoint(RUN / folder, step) as draft:
        for suffix in PARTS:
            file_of(draft, suffix).write_text(content)


def chosen(run=RUN):
    checkpoint = SavedRun(run).checkpoint()
    return checkpoint.parent.name, step_of(checkpoint)


@pytest.fixture
def scored_until_1000():
    with RunDirectory(RUN).claimed():
        save("best", 400)
        record_evaluation(RUN, 1000)


@pytest.mark.parametrize("latest", [None, 300, 1000])
def test_the_best_stand_while_no_later_weights_are_unscored(scored_until_1000, latest):
    if latest:
        save("checkpoints", latest)
    assert chosen() == ("best", 400)


@pytest.mark.parametrize(("latest", "used"), [(1005, ("best", 400)), (1100, ("checkpoints", 1100))])
def test_training_past_the_last_evaluation_is_named(scored_until_1000, latest, used):
    save("checkpoints", latest)
    with pytest.warns(UserWarning, match="last scored at step 1,000"):
        assert chosen() == used
    assert step_of(SavedRun(RUN).checkpoint("best")) == 400


def test_scores_of_lost_steps_do_not_vouch_for_those_trained_in_their_place(scored_until_1000):
    forget_evaluations_after(RUN, 500)
    save("checkpoints", 900)
    with pytest.warns(UserWarning, match="last scored at step 500"):
        assert chosen() == ("checkpoints", 900)


def test_another_models_weights_in_best_are_passed_over(scored_until_1000):
    save("checkpoints", 1000)
    save("best", 400, "other weights")
    with pytest.warns(UserWarning, match="nothing shows"):
        assert chosen() == ("checkpoints", 1000)


class Worsening(Counter):
    """In the evaluator, pays less in each episode."""

    def __init__(self, worsens=False):
        super().__init__(length=1)
        self.rewards = itertools.count(0, -worsens)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, next(self.rewards), *rest


EVALUATION = {"episodes": 1, "every_secs": 0, "env_kwargs": {"worsens": True}}


@pytest.mark.slow
def test_resuming_without_evaluation_outdates_the_best_for_every_reader():
    url = Path("copy").absolute().as_uri()
    train(Worsening, evaluation=EVALUATION, run={"max_env_steps": 60, "mirror": url})
    assert chosen() == chosen(as_local(url)) == ("best", 20)
    train(Worsening, run={"max_env_steps": 100, "mirror": url})
    for run in (RUN, url):
        with pytest.warns(UserWarning, match="latest weights are used.*last scored at step 60"):
            start = WarmStart.find(RunSettings(initial_ckpt_dir=run))
            assert evaluate(run, episodes=1).env_steps == step_of(start.checkpoint) == 100

    for lost in ("run/checkpoints", "copy/checkpoints"):  # which leaves an earlier model's best/
        shutil.rmtree(lost)
    train(Worsening, run={"max_env_steps": 40, "mirror": url})
    with pytest.warns(UserWarning, match="nothing shows"):
        assert chosen(as_local(url)) == ("checkpoints", 40)


@pytest.mark.slow
def test_the_final_weights_of_a_stopped_run_are_scored_too():
    evaluation = EVALUATION | {"every_secs": 1000}
    config = local_config(Worsening, evaluation=evaluation, run={"max_env_steps": None})
    result = Launcher(config, callbacks=[lambda row: True]).run()
    assert (result.status, chosen()) == ("stopped", ("best", result.env_steps))
