"""--refine-after: PPO, then OpenAI-ES from PPO's best policy."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from neuroevo.algorithms.base import State
from neuroevo.algorithms.es.openes import OpenESSearches, OpenESSettings
from neuroevo.algorithms.ppo.settings import PPOSettings
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.kernels.transfer import download
from neuroevo.system.console import say
from neuroevo.training.context import RunContext
from neuroevo.training.evolution import EvolutionLearner
from neuroevo.training.islands.island import Island
from neuroevo.training.learner import Learner, Migrants
from neuroevo.training.normalizers import Normalizers
from neuroevo.training.ppo import PPOLearner
from neuroevo.training.relays.relay import Relay


class Refinement(Relay):
    """Evolution then improves the undiscounted return, of a policy that acts without noise."""

    second: EvolutionLearner

    def __init__(self, context: RunContext) -> None:
        ppo = cast(PPOSettings, context.config.algorithm)
        settings = OpenESSettings(
            population=ppo.refine_population,
            sigma=ppo.refine_sigma,
            learning_rate=ppo.refine_sigma / 10,
            weight_decay=0.0,
        )
        super().__init__(PPOLearner(context), "openes", settings)
        self.refine_after = ppo.refine_after

    def _make_second(self, context: RunContext) -> Learner:
        return EvolutionLearner(context, OpenESSearches.for_islands)

    def hand_over(self, generation: int, islands: Sequence[Island]) -> bool:
        if self.is_second_active or generation < self.refine_after:
            return False
        say(f"after generation {generation}, OpenAI-ES refines PPO's best policy")
        if islands:
            starts = self._best_policies(islands)
            self.second.start(list(map(self._for_second, islands)))
            self.second.immigrate(range(len(islands)), starts, keys=())
        else:
            self.second.keep([])
        self.is_second_active = True
        return True

    def restart(self, islands: Sequence[Island], slots: Sequence[int]) -> None:
        """Once it refines, a stalled island goes back to its best policy, not to new weights."""
        if not self.is_second_active:
            super().restart(islands, slots)
            return
        (genomes,), normalizers = self._best_policies(islands)
        super().restart(islands, slots)
        self.second.immigrate(slots, Migrants([genomes[list(slots)]], normalizers.at(slots)), ())

    def _best_policies(self, islands: Sequence[Island]) -> Migrants:
        """Returns each one's best policy, or else its latest, with a frozen scaling."""
        device = self.context.device
        candidates = self.candidates()
        genomes = candidates.population.genes()[[place.start for place in candidates.places]]
        scalings = download(self.normalizers.scaling).copy()
        for slot, island in enumerate(islands):
            if best := island.front.best:
                genomes[slot] = best.member(device).genes()[0]
                scalings[slot] = best.observation_scaling
        frozen = [Normalizer.from_scaling(scaling, 1).frozen() for scaling in scalings]
        return Migrants([genomes], Normalizers.of(frozen, device))

    def snapshot(self) -> Callable[[], list[State]]:
        return self.active.snapshot()

    def load(self, states: Sequence[State]) -> None:
        refined = [state for state in states if not PPOLearner.has_saved(state)]
        self.is_second_active = bool(refined)
        if refined:  # the others dropped out of a race as PPO, and will not run again
            self._load_second(
                [refined[0] if PPOLearner.has_saved(each) else each for each in states]
            )
        else:
            self.first.load(states)

    def view(self, slot: int) -> Any:
        return self.active.view(slot)
