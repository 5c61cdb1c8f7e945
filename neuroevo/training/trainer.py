"""The one loop: ask, evaluate, tell, record. Every rank runs it, on the islands that it holds."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from neuroevo.controllers.policy import Policy
from neuroevo.controllers.policy_file import describe, rebuild
from neuroevo.errors import TrainingError
from neuroevo.evaluation.simulator import RETURN, STEPS, Simulator, enter, member_scores
from neuroevo.kernels.random import Key
from neuroevo.parallel.team import Team
from neuroevo.runs.checkpoint import Checkpoint, IslandState, kept_policies
from neuroevo.runs.metrics import Row, evaluated_row, generation_row
from neuroevo.runs.recorder import Recorder
from neuroevo.system.console import warn
from neuroevo.system.signals import holding_signals
from neuroevo.training.island import HELD_OUT_SEEDS, episode_seeds
from neuroevo.training.islands import make_island
from neuroevo.training.migration import migrate
from neuroevo.training.plan import Plan

Callback = Callable[[Row], Any]


def _says_stop(answer: Any) -> bool:
    """True as Python, NumPy or torch spells it. Other values may be whatever a callback's last expression gave."""
    return (answer.item() if getattr(answer, "shape", None) == () else answer) is True


class Trainer:
    def __init__(
        self, plan: Plan, simulator: Simulator, team: Team, saved: Checkpoint | None
    ) -> None:
        self.config, self.layout, self.simulator, self.team = (
            plan.config,
            plan.layout,
            simulator,
            team,
        )
        self.islands = [make_island(plan, index) for index in plan.layout.held]
        for island in self.islands if saved else ():
            island.load(saved.islands[island.index])  # type: ignore[union-attr]
        self.row = saved.row if saved else None
        self.kept = kept_policies(
            saved.islands if saved else ()
        )  # of all islands, as of the last checkpoint
        bests = [island.best for island in saved.islands] if saved else [None] * self.config.islands
        self.records = [
            best.details["eval_return"] if best else -math.inf for best in bests
        ]  # of each island
        held_out = Key((self.config.seed, "held out"), plan.setup.device)
        self.held_out_seeds = episode_seeds(held_out, self.config.eval_episodes, HELD_OUT_SEEDS)
        self.warned_of_ties = False
        self.steps_before = plan.lesson.env_steps if plan.lesson else 0  # spent on imitation
        self._take_snapshot()

    @property
    def best(self) -> Policy | None:
        return self.kept[-1] if self.kept else None

    def run(
        self, recorder: Recorder | None, callbacks: Sequence[Callback], seconds_before: float
    ) -> str:
        """Trains until a stop rule holds, and says which. However it ends, the last whole generation is saved."""
        self.recorder, reason = recorder, self.config.stop_reason(self.row)
        self.started = time.perf_counter() - (self.row["seconds"] if self.row else seconds_before)
        try:
            if self.steps_before and not self.row:  # from here on the run needs no teacher
                self._save()
            anyone_may_stop = any(self.team.gather(bool(callbacks)))
            while not reason:
                self.row, checkpoint_is_due = self._generation()
                self._take_snapshot()
                reason = self.config.stop_reason(self.row)
                if recorder:
                    recorder.record(self.row, max(self.records), last=reason is not None)
                if checkpoint_is_due:
                    self._save()
                answers = [_says_stop(callback(dict(self.row))) for callback in callbacks]
                if anyone_may_stop and any(self.team.gather(any(answers))):
                    reason = reason or "stopped by a callback"
        except BaseException as error:
            self._save_after(error)
            raise
        self._save()
        self._finish()
        return reason

    def _generation(self) -> tuple[Row, bool]:
        config, generation = self.config, self.row["generation"] + 1 if self.row else 1
        for island in self.islands if (generation - 1) % config.eval_every == 0 else ():
            if config.restart_after and (
                config.islands == 1 or island.index != np.argmax(self.records)
            ):
                island.restart_if_stalled(generation - 1)
        reports = [
            island.learn(scores)
            for island, scores in zip(self.islands, self._play(generation), strict=True)
        ]
        evaluations = self._evaluate() if generation % config.eval_every == 0 else []

        # Rank 0's clock decides for all when to save and when to stop.
        clock = [self._seconds(), bool(self.recorder and self.recorder.checkpoint_is_due)]
        messages = self.team.gather([reports if self.layout.speaks else [], evaluations, clock])
        reports, evaluations = (
            [item for message in messages for item in message[part]] for part in (0, 1)
        )
        seconds, checkpoint_is_due = messages[0][2]
        self._check(reports, generation)
        row = generation_row(self.row, reports, seconds)
        row["env_steps"] += self.steps_before if generation == 1 else 0
        row = self._note(row, evaluations)

        if (
            config.islands > 1
            and config.migration_every
            and generation % config.migration_every == 0
        ):
            form = [report.get("return_mean", -math.inf) for report in reports]
            steps, row["migrations"] = migrate(
                self.islands, form, generation, self.simulator, self.team, self.layout
            )
            row["env_steps"] += steps
        return row, checkpoint_is_due

    def _play(self, generation: int) -> list[np.ndarray]:
        """The scores of each held island's whole population. This rank's members are played in one batch."""
        islands, layout = self.islands, self.layout
        shares = [
            island.algorithm.ask()[layout.share(island.index, island.config.algorithm.population)]
            for island in islands
        ]
        seeds = [island.training_seeds(generation) for island in islands]
        entrants = enter(
            shares, [island.normalizer for island in islands], seeds, self.config.training_horizon
        )
        scores = member_scores(self.simulator.play(entrants))
        if (
            layout.sharded
        ):  # each holder made the same noise, so only scores and moments need to travel
            parts = self.team.gather(scores)
            return [np.concatenate([parts[rank] for rank in layout.holders(islands[0].index)])]
        return np.split(scores, np.cumsum([len(share) for share in shares])[:-1])

    def _evaluate(self) -> list[Row]:
        """Scores each island's contenders on the held-out episodes."""
        if not self.layout.speaks:
            return []
        contenders, normalizers = (
            [island.contenders() for island in self.islands],
            [island.normalizer for island in self.islands],
        )
        rollouts = self.simulator.play(
            enter(contenders, normalizers, [self.held_out_seeds] * len(contenders))
        )
        evaluations = []
        for part in np.split(member_scores(rollouts), np.cumsum(list(map(len, contenders)))[:-1]):
            scores = part[:, RETURN].tolist()
            best = max(filter(math.isfinite, scores), default=None)
            evaluations.append(
                {"env_steps": int(part[:, STEPS].sum()), "scores": scores, "eval_return": best}
            )
        return evaluations

    def _note(self, row: Row, evaluations: list[Row]) -> Row:
        """Takes in every island's evaluation."""
        row = evaluated_row(row, evaluations)
        for index, evaluation in enumerate(evaluations):
            if evaluation["eval_return"] is not None:
                self.records[index] = max(self.records[index], evaluation["eval_return"])
        for island in self.islands if evaluations else ():
            island.note_evaluation(evaluations[island.index]["scores"], row)
        return row

    def _check(self, reports: list[Row], generation: int) -> None:
        if not any("return_mean" in report for report in reports):
            raise TrainingError(
                f"all {sum(report['failed'] for report in reports)} members failed in generation {generation}: "
                "each met a NaN, an infinity or a simulator error. "
                "Check the env, or lower --sigma and --learning-rate."
            )
        if (
            generation == 1
            and self.config.survival_scale != 1
            and not any(report.get("paid") for report in reports)
        ):
            warn(
                f"{self.config.env} reports no survival bonus, so --survival-scale changes nothing"
            )
        tied = [report["return_max"] for report in reports if report.get("tied")]
        # A tie at the best return so far is a solved task.
        if not self.warned_of_ties and tied and not -math.inf < max(self.records) <= tied[0]:
            self.warned_of_ties = True
            warn(
                f"every member scored {tied[0]:g} in generation {generation}, so there was nothing to select on"
            )

    def _seconds(self) -> float:
        return round(time.perf_counter() - self.started, 6)

    def _take_snapshot(self) -> None:
        self.snapshot = self.row, [island.state() for island in self.islands]

    def _gather_checkpoint(self) -> tuple[Checkpoint, Policy]:
        """Every island's state, and the champion of the one that did best in its latest evaluation."""
        states = [island.state() for island in self.islands]
        champions = [(island.standing.latest, island.policy(self.row)) for island in self.islands]
        if self.team.size > 1:
            sent = [
                [state.pack(), score, policy.arrays(), describe(policy)]
                for state, (score, policy) in zip(states, champions, strict=True)
            ]
            fingerprint = [self.row, states[0].checksum() if self.layout.sharded else 0]
            messages = self.team.gather(
                [sent if self.layout.speaks and self.config.islands > 1 else [], fingerprint]
            )
            for rank, (_, (row, checksum)) in enumerate(messages):
                if row != self.row or (
                    rank in self.layout.holders(self.islands[0].index)
                    and checksum != fingerprint[1]
                ):
                    raise TrainingError(
                        f"ranks {self.team.rank} and {rank} have drifted apart; do they run on unlike processors?"
                    )
            if received := [item for message in messages for item in message[0]]:
                states = [IslandState.unpack(*item[0]) for item in received]
                champions = [(item[1], rebuild(*item[2:])) for item in received]
        self.kept = kept_policies(states)
        return Checkpoint(self.row, states, self.islands[0].plan.start), max(
            champions, key=lambda champion: champion[0]
        )[1]

    def _save(self) -> None:
        with holding_signals():
            checkpoint, last = self._gather_checkpoint()
            if self.recorder:
                self.recorder.save(checkpoint, self.kept, last)

    def _save_after(self, error: BaseException) -> None:
        """Undoes a generation that was cut short, and saves the one before."""
        with holding_signals():
            self.team.tell_of(error)
            self.row, states = self.snapshot
            try:
                for island, state in zip(self.islands, states, strict=True):
                    island.load(state)
                if not self.team.broken:
                    self._save()
            except (OSError, RuntimeError) as cause:
                warn(f"the last checkpoint stands, since a new one could not be saved: {cause}")
            self.team.told = True

    def _finish(self) -> None:
        """A stop between evaluations adds one. It stays out of the checkpoint, so a resumed run is unaffected."""
        assert self.row is not None
        if self.row["generation"] % self.config.eval_every:
            messages = self.team.gather([self._evaluate(), self._seconds()])
            self.row = self._note(
                self.row | {"seconds": messages[0][1]},
                [item for part, _ in messages for item in part],
            )
            last = self._gather_checkpoint()[1]
            if self.recorder:
                self.recorder.save_policies(self.kept, last)
        if self.recorder:
            self.recorder.finish(self.row, self.best)
