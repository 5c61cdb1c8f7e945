"""The learner of MAP-Elites and NSGA-II: breed from the archive, roll out, add to the archive."""

import abc
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms.archives.archive import Archive, Container
from neuroevo.algorithms.archives.cells import Cells
from neuroevo.algorithms.archives.emitters import Emitters
from neuroevo.algorithms.archives.pareto import Fronts
from neuroevo.algorithms.archives.settings import NODES, MapElitesSettings, NSGA2Settings
from neuroevo.algorithms.archives.variation import LineVariation, TreeVariation, Variation
from neuroevo.algorithms.base import State
from neuroevo.algorithms.searches import Parts
from neuroevo.controllers.formulas import ForestPopulation
from neuroevo.controllers.groups import Grouping, Groups
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.controllers.population import DensePopulation, Population
from neuroevo.evaluation.memory import require_memory
from neuroevo.evaluation.seeds import TRAINING_SEEDS, episode_seeds
from neuroevo.kernels.transfer import download, upload
from neuroevo.runs.archive import SavedArchive, archive_metrics
from neuroevo.runs.formats.schema import prefixed, under
from neuroevo.system.console import say, warn
from neuroevo.tasks.measures import EFFORT
from neuroevo.training.archives.columns import Columns
from neuroevo.training.archives.report import reported_archive
from neuroevo.training.archives.scoring import MemberScorer, Played
from neuroevo.training.context import RunContext
from neuroevo.training.islands.island import Island
from neuroevo.training.learner import Learner
from neuroevo.training.normalizers import Normalizers
from neuroevo.training.reporting.reports import IslandReport

CANDIDATES = 2  # validation gets so many of the best elites, and again of the best of all entries


class ArchiveLearner(Learner):
    """All islands breed from one archive, so the trainer sees them as one.

    Every rank holds all of it. A generation's members are the emitters' samples, then each island's
    children. Entries that play again take the places of some children.
    """

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        config = context.config
        problem = context.problem
        self.key = context.key(0)
        self.settings: list[Any] = [
            config.of_island(each).algorithm for each in range(config.islands)
        ]
        is_vector = problem.controller.is_vector
        self.emitted = [is_vector * each.emitted_members for each in self.settings]
        bred = [
            each.population - emitted
            for each, emitted in zip(self.settings, self.emitted, strict=True)
        ]
        self.children = Grouping.of(tuple(bred), context.device)
        places = zip(self.children.places, self.settings, strict=True)
        retests = [np.arange(place.stop - each.retests, place.stop) for place, each in places]
        self.retest_slots = sum(self.emitted) + np.concatenate(retests)

        self.kind: type[Population] = DensePopulation if is_vector else ForestPopulation
        variation = LineVariation if is_vector else TreeVariation
        self.variation: Variation = variation(problem, self.settings, self.children)
        self.first_children = self.variation.first(self.key)
        sample = self.kind.from_arrays(self.first_children)[:1]
        self.scorer = MemberScorer(context, self.settings[0].measures(config.policy), sample)

    @abc.abstractmethod
    def _container(self, columns: Columns) -> Container: ...

    def start(self, islands: Sequence[Island]) -> None:
        super().start(islands)
        context = self.context
        self.normalizer = context.problem.controller.first_normalizer(context.problem.start)
        container = self._container(self.scorer.columns)
        members = sum(each.population for each in self.settings)
        arrays = (*self.first_children, self.normalizers.scaling)
        like = [array[:1].expand(members, *array.shape[1:]) for array in arrays]
        entry_bytes = 100 + sum(array[0].numel() * array.element_size() for array in arrays)
        require_memory(
            4 * container.capacity * entry_bytes,  # saving makes copies
            context.device,
            f"the archive's {container.capacity:,} policies, two for each place,",
            f"lower --cells, --population or {context.problem.controller.size_flag}",
        )
        entry_episodes = self.settings[0].entry_episodes
        self.archive = Archive(container, like, entry_episodes, len(self.retest_slots))
        self.emitters = None
        if any(self.emitted):
            self.emitters = Emitters(context.problem, self.settings, container.capacity, self.key)

    def _entries(self, places: np.ndarray) -> Parts:
        """Returns entries, rewritten to act as they did under the present observation scaling."""
        *arrays, scaling = self.archive.policies(places)
        present = self.normalizers.scaling.repeat(len(places), 1, 1)
        controller = self.context.problem.controller
        return controller.renormalized(self.kind.from_arrays(arrays), scaling, present).arrays

    def _ask(self, generation: int, random: np.random.Generator) -> tuple[list[Tensor], np.ndarray]:
        """Returns the members' arrays with their scaling, and each one's place in the archive."""
        archive = self.archive
        arrays = list(self.first_children)
        if len(archive):
            count = 2 * self.children.total
            parents = self._entries(
                archive.container.parents(archive.scores.means, archive.elites, count, random)
            )
            arrays = list(self.variation.children(parents, self.key / generation / "noise", random))
        if self.emitters:
            arrays = [torch.cat([self.emitters.ask(), *arrays])]
        arrays.append(self.normalizers.scaling.repeat(len(arrays[0]), 1, 1))

        places = np.full(len(arrays[0]), -1)
        retested = archive.to_retest(len(self.retest_slots))
        if len(retested):
            slots = self.retest_slots[: len(retested)]
            places[slots] = retested
            on_device = upload(slots, self.context.device)
            for array, entries in zip(arrays, archive.policies(retested), strict=True):
                array.index_copy_(0, on_device, entries)
        return arrays, places

    def step(self, generation: int) -> list[IslandReport]:
        config = self.context.config
        archive = self.archive
        random = np.random.default_rng(int(self.key / generation / "parents") % 2**64)
        arrays, places = self._ask(generation, random)
        seeds = episode_seeds(self.key / generation / "starts", config.episodes, TRAINING_SEEDS)
        members = self.kind.from_arrays(arrays[:-1])
        played = self.scorer.play(members, arrays[-1], seeds, places < 0, config.training_horizon)

        worked = played.scores.worked
        if worked.any():
            archive.container = archive.container.fitted(played.scores.means[worked])
            archive.add(arrays, played.scores, places)
            self._tell_emitters(played, random)
        steps = int(played.steps[worked & (places < 0)].sum())
        if steps and played.moments.size:
            self._set_normalizer(self.normalizer.updated(steps, played.moments))
        return [self._report(played, worked)] if self.context.exchange.is_leader else []

    def _set_normalizer(self, normalizer: Normalizer) -> None:
        self.normalizer = normalizer
        self.normalizers = Normalizers.of([normalizer], self.context.device)

    def _tell_emitters(self, played: Played, random: np.random.Generator) -> None:
        if not self.emitters:
            return
        own = slice(sum(self.emitted))
        unpaid = 1 - self.context.config.survival_scale
        fitness = played.scores.means[own, 0] - unpaid * played.bonuses[own]
        self.emitters.tell(self.archive.container, played.scores.at(own), fitness)
        elites = self.archive.elites
        self.emitters.restart_idle(
            lambda count: self._entries(random.integers(elites, size=count))[0]
        )

    def _report(self, played: Played, worked: np.ndarray) -> IslandReport:
        returns = played.scores.means[worked, 0]
        diagnostics = {"episode_length": played.steps.mean() / self.context.config.episodes}
        if worked.any():
            container = self.archive.container
            elites = self.archive.scores.means[: self.archive.elites]
            values = elites[:, [0, *self.scorer.columns.find(container.names).values()]]
            diagnostics |= {
                "return_std": returns.std(),
                **archive_metrics(container.header(), values),
            }
        return IslandReport(
            island=0,
            env_steps=int(played.steps.sum()),
            failed=int((~worked).sum()),
            return_mean=float(returns.mean()) if worked.any() else None,
            return_max=float(returns.max()) if worked.any() else None,
            return_min=float(returns.min()) if worked.any() else None,
            diagnostics={name: float(value) for name, value in diagnostics.items()},
            paid_for_survival=bool(played.bonuses.any()),
            contact_overflow=self.scorer.contact_overflow,
        )

    def candidates(self) -> Groups:
        if not len(self.archive):
            return Groups.of([self.kind.from_arrays(self.first_children)[:1]])
        order = np.argsort(-self.archive.scores.means[:, 0], kind="stable")
        best = np.concatenate([order[order < self.archive.elites][:CANDIDATES], order[:CANDIDATES]])
        return Groups.of([self.kind.from_arrays(self._entries(best)).shortened()])

    def saved_archive(self, rescores: bool) -> SavedArchive | None:
        if not len(self.archive):
            return None
        if rescores:
            episodes = self.context.config.eval_episodes
            say(f"scoring the archive's {len(self.archive):,} policies on {episodes} new episodes")
        reported = reported_archive(self.archive, self.kind, self.scorer, rescores)
        if reported is None:
            warn("every entry failed on a new episode, so the archive keeps the search's scores")
        return reported

    def snapshot(self) -> Callable[[], list[State]]:
        archive = self.archive.snapshot()
        emitters = self.emitters and self.emitters.snapshot()
        normalizer = torch.from_numpy(self.normalizer.state)
        return lambda: [
            prefixed("archive/", archive.state())
            | prefixed("emitters/", emitters.state() if emitters else {})
            | {"normalizer": normalizer}
        ]

    def load(self, states: Sequence[State]) -> None:
        (state,) = states
        self._set_normalizer(Normalizer(download(self.normalizers.restored(states).states[0])))
        self.archive.load(under("archive/", state))
        if self.emitters:
            self.emitters.load(under("emitters/", state))

    def outdate_returns(self, state: State) -> None:
        if state:
            state["archive/episodes"].zero_()  # so that new episodes replace the old ones

    @property
    def policy_details(self) -> dict[str, Any]:
        return {} if self.kind is DensePopulation else {"origin": "evolved"}


class MapElitesLearner(ArchiveLearner):
    Settings = MapElitesSettings

    def _container(self, columns: Columns) -> Container:
        return Cells.of(self.settings[0], columns.find(self.settings[0].descriptors))


class NSGA2Learner(ArchiveLearner):
    Settings = NSGA2Settings

    def _container(self, columns: Columns) -> Container:
        settings = self.settings[0]
        maximized = columns.find(settings.maximize)
        minimized = columns.find(settings.minimize or (() if maximized else (NODES,)))
        trees = self.context.problem.controller.outputs + self.context.problem.controller.memory
        worst = {EFFORT: 1.0, NODES: trees * settings.max_nodes + 1.0}
        size = sum(each.population for each in self.settings)
        return Fronts.of(minimized, maximized, size, settings.reference, worst)
