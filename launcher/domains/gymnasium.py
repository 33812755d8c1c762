"""The ways in which the evaluator scores a policy, always on the same episodes or instances."""

import contextlib
from collections.abc import Callable
from statistics import fmean

from a3c.acting.evaluation import play_episodes
from a3c.acting.selector import ActionSelector
from a3c.acting.self_play import against
from a3c.networks.policy import Policy
from a3c.search.planner import Interrupted, planner_for
from launcher.domains import environments
from launcher.planning.instances import InstanceSet
from launcher.protocol.messages import Plan

Judge = Callable[[Callable[[], bool]], float | None]  # None if it is told to stop first


def make_scorer(plan: Plan, policy: Policy, cleanup: contextlib.ExitStack) -> Judge:
    config, settings, env_settings = plan.config, plan.config.evaluation, plan.evaluation_env
    assert settings and env_settings and config.run.seed is not None
    count, seed = settings.episodes, environments.evaluator_seed(config.run.seed)

    if config.trainer.PLANS:
        instances = InstanceSet(env_settings, settings.files, count, seed)
        planner = planner_for(instances.problem, policy, config.trainer)

        def by_solving(should_stop: Callable[[], bool]) -> float | None:
            planner.should_stop = should_stop
            with contextlib.suppress(Interrupted):
                return -fmean(s.objective for s in instances.solve(planner, settings.simulations))
            return None

        return by_solving

    env = environments.build_for_evaluation(
        env_settings, count, step_limit=settings.max_episode_steps
    )
    cleanup.callback(env.close)
    env, name = against(env), f"{env_settings.name} in the evaluator"
    selector = ActionSelector(
        policy, seed=0, greedy=settings.greedy, compilation=config.trainer.compile
    )

    def by_playing(should_stop: Callable[[], bool]) -> float | None:
        played = play_episodes(selector, env, count, seed=seed, name=name, should_stop=should_stop)
        return fmean(episode.score for episode in played) if len(played) == count else None

    return by_playing
