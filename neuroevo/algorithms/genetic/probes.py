"""An evolution strategy on the constants of each island's champion; see cuda/gp/tuning.h."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from neuroevo.algorithms.genetic.gp_settings import GPSettings
from neuroevo.algorithms.genetic.populations import ScoredGeneration
from neuroevo.algorithms.ranking import RankWeights, nes_utilities
from neuroevo.algorithms.searches import Parts
from neuroevo.controllers.groups import Grouping, padded_rows
from neuroevo.kernels import ops
from neuroevo.kernels.source import island_table
from neuroevo.kernels.transfer import upload


def probe_count(settings: GPSettings) -> int:
    """Returns an island's number of probes, which come in mirrored pairs."""
    if settings.has_families:
        return 0
    return int(settings.tuning_share * settings.population) // 2 * 2


class Probes:
    """Each island's last members, which try out other constants in its champion."""

    def __init__(self, settings: Sequence[GPSettings], grouping: Grouping) -> None:
        counts = list(map(probe_count, settings))
        ends = np.array([place.stop for place in grouping.places])
        table = island_table(
            "gp/tuning.h",
            first_probe=ends - counts,
            probes=counts,
            constant_sigma=[island.constant_sigma for island in settings],
            constant_range=[island.constant_range for island in settings],
        )
        self.table = upload(table, grouping.device)
        self.groups = grouping.groups
        self.rows = padded_rows(list(map(np.arange, ends - counts, ends)), grouping.device)
        utilities = [nes_utilities(count) if count else np.zeros(0) for count in counts]
        self.utilities = RankWeights(utilities, grouping.device)

    def renew(
        self, fitness: Tensor, scored: ScoredGeneration, best: Parts, children: Parts
    ) -> None:
        """Writes the next probes into `children`, given how the last ones did."""
        counted = ops.tree_probes_score(
            self.table, self.groups, fitness, list(scored.members), list(best)
        )
        _, values, _ = scored.members
        ops.tree_probes_draw(
            self.table,
            scored.keys,
            counted,
            self.utilities.of(counted, self.rows),
            values,
            list(best),
            scored.parent_fitness,
            list(children),
        )
