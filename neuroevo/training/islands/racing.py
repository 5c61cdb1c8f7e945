"""Racing: many islands start, and the budget of those that fall behind goes to the leaders.

A search keeps the gait that it finds first, and chance decides which. So it pays to try many for a
short time, and only the best for long. This is successive halving (Jamieson and Talwalkar, 2016).
"""

import math
from collections.abc import Sequence

from neuroevo.training.reporting.reports import ValidationReport


def dropouts(
    reports: Sequence[ValidationReport], best_returns: Sequence[float], share: float
) -> set[int]:
    """Returns the `share` of the reporting islands whose best validation returns are the lowest.

    At least one drops out, unless it is the last. Of equals, the lower index stays.
    """
    running = [report["island"] for report in reports]
    staying = max(1, min(math.ceil((1 - share) * len(running)), len(running) - 1))
    leaders_first = sorted(running, key=lambda island: -best_returns[island])
    return set(leaders_first[staying:])
