"""The one loop: ask, evaluate, tell, record."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from neuroevo.config import Config
from neuroevo.console import warn
from neuroevo.controllers.policy import Policy
from neuroevo.errors import TrainingError
from neuroevo.island import HELD_OUT_SEEDS, Island, enter, episode_seeds
from neuroevo.kernels.random import Key
from neuroevo.plan import Plan, versions
from neuroevo.runs.checkpoint import Checkpoint
from neuroevo.runs.metrics import Row
from neuroevo.runs.recorder import Recorder
from neuroevo.runs.signals import holding_signals
from neuroevo.sims.simulator import Simulator
from neuroevo.trees.forest import Forest

Callback = Callable[[Row], Any]


def stop_reason(config: Config, row: Row | None) -> str | None:
    if row is None:
        return None
    if config.target is not None and row.get("eval_return", -np.inf) >= config.target:
        return f"reached the target of {config.target:g}"
    if config.generations is not None and row["generation"] >= config.generations:
        return "reached the limit of generations"
    if config.max_env_steps is not None and row["env_steps"] >= config.max_env_steps:
        return "reached the limit of env steps"
    if config.time_limit is not None and row["seconds"] >= config.time_limit:
        return "reached the time limit"
    return None


class Trainer:
    def __init__(self, plan: Plan, simulator: Simulator, saved: Checkpoint | None) -> None:
        self.plan, self.config, self.simulator = plan, plan.config, simulator
        self.island = Island(plan, 0)
        if saved:
            self.island.load(saved.islands[0])
        self.row, self.best = (saved.row, saved.best) if saved else (None, None)
        held_out = Key((self.config.seed, "held out"), plan.setup.device)
        self.held_out_seeds = episode_seeds(held_out, self.config.eval_episodes, HELD_OUT_SEEDS)
        self.warned_of_ties = False
        self.checkpoint = self._snapshot()

    def run(self, recorder: Recorder, callbacks: Sequence[Callback]) -> str:
        """Trains until a stop rule holds, and says which. However it ends, the last whole generation is saved."""
        self.started = time.perf_counter() - (self.row["seconds"] if self.row else 0.0)
        reason = stop_reason(self.config, self.row)
        try:
            while not reason:
                self.row = self._generation()
                reason = stop_reason(self.config, self.row)
                recorder.record(self.row, self.best, last=reason is not None)
                self.checkpoint = self._snapshot()
                if recorder.checkpoint_is_due:
                    self._save(recorder)
                if True in [callback(dict(self.row)) is True for callback in callbacks]:
                    reason = reason or "stopped by a callback"
        except BaseException:
            try:
                self._save(recorder)
            except (OSError, RuntimeError) as error:
                warn(f"the last checkpoint stands, since a new one could not be saved: {error}")
            raise
        self._save(recorder)
        self._finish(recorder)
        return reason

    def _generation(self) -> Row:
        island, generation = self.island, self.row["generation"] + 1 if self.row else 1
        population = island.algorithm.ask()
        rollouts = self.simulator.play(enter([population], [island.normalizer], [island.training_seeds(generation)]))

        returns = rollouts.returns.mean(1)
        steps, scores = rollouts.lengths.sum(1).cpu().numpy(), returns.cpu().numpy()
        worked = np.isfinite(scores)
        scores = scores[worked]
        if not len(scores):
            raise TrainingError(
                f"all {len(returns)} members failed in generation {generation}: each met a NaN, an infinity or a "
                "simulator error. Check the env, or lower --sigma and --learning-rate."
            )
        if not self.warned_of_ties and len(scores) == len(returns) and scores.min() == scores.max():
            self._warn_of_ties(generation, float(scores[0]))
        if self.plan.setup.track_moments:
            moments = rollouts.moments.sum(1).cpu().numpy()[worked].sum(0)
            island.normalizer = island.normalizer.updated(int(steps[worked].sum()), moments)
        if (scale := self.config.survival_scale) != 1:
            if generation == 1 and not rollouts.bonuses.any():
                warn(f"{self.config.env} reports no survival bonus, so --survival-scale changes nothing")
            returns = returns - (1 - scale) * rollouts.bonuses.mean(1)
        island.algorithm.tell(returns)

        row = {
            "generation": generation,
            "env_steps": (self.row["env_steps"] if self.row else 0) + int(steps.sum()),
            "seconds": 0.0,
            "return_mean": float(scores.mean()),
            "return_max": float(scores.max()),
            "failed": len(returns) - len(scores),
        }
        if isinstance(population, Forest):
            row["nodes_mean"] = float(population.nodes.double().mean())
        if generation % self.config.eval_every == 0:
            row = self._evaluate(row)
        return row | {"seconds": self._seconds()}

    def _evaluate(self, row: Row) -> Row:
        """Scores the champion on the held-out episodes, and keeps it if it is the best so far."""
        island = self.island
        rollouts = self.simulator.play(enter([island.algorithm.champion], [island.normalizer], [self.held_out_seeds]))
        row = row | {"env_steps": row["env_steps"] + int(rollouts.lengths.sum())}
        if failed := int(rollouts.returns.isnan().sum()):
            return row | {"eval_failed": failed}
        row["eval_return"] = float(rollouts.returns.mean())
        if self.best is None or row["eval_return"] > self.best.details["eval_return"]:
            self.best = self._policy(row)
        return row

    def _finish(self, recorder: Recorder) -> None:
        """A stop between evaluations adds one. It stays out of the checkpoint, so a resumed run is unaffected."""
        assert self.row is not None
        if self.row["generation"] % self.config.eval_every:
            self.row = self._evaluate(self.row) | {"seconds": self._seconds()}
            recorder.save_policies(self.best, self._policy(self.row))
        recorder.finish(self.row)

    def _snapshot(self) -> Checkpoint:
        return Checkpoint(self.row, [self.island.state()], self.best)

    def _save(self, recorder: Recorder) -> None:
        with holding_signals():
            self.row, self.best = self.checkpoint.row, self.checkpoint.best
            self.island.load(self.checkpoint.islands[0])  # undoes a generation that was cut short
            recorder.save(self.checkpoint, self._policy(self.row or {"generation": 0, "env_steps": 0}))

    def _policy(self, row: Row) -> Policy:
        details = {name: row[name] for name in ("generation", "env_steps", "eval_return") if name in row}
        made_by = {"algo": self.config.algo, "seed": self.config.seed, "sim": self.config.sim, "versions": versions()}
        return self.island.policy(details | made_by)

    def _seconds(self) -> float:
        return round(time.perf_counter() - self.started, 6)

    def _warn_of_ties(self, generation: int, score: float) -> None:
        if self.best is None or score < self.best.details["eval_return"]:  # a tie at the best is a solved task
            self.warned_of_ties = True
            warn(f"every member scored {score:g} in generation {generation}, so there was nothing to select on")
