"""The measures of a Gymnasium env's steps."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neuroevo.errors import UserError
from neuroevo.tasks.arrays import NUMPY
from neuroevo.tasks.catalog import stock_definition
from neuroevo.tasks.measures import SURVIVAL_BONUS, declared_measures


def bonus_only(action: Any, info: Mapping[str, Any]) -> dict[str, Any]:
    """Gymnasium's MuJoCo envs report their survival bonus under this key, and any env may."""
    if "reward_survive" in info:
        return {SURVIVAL_BONUS: float(info["reward_survive"])}
    return {}


class AllMeasures:
    """Also the keys of `info` in the env's `measure_names`, and a stock MuJoCo task's measures."""

    def __init__(self, env: Any, stock: str | None) -> None:
        self.env = env
        self.definition = stock_definition(env, stock)
        has_names = env.has_wrapper_attr("measure_names")
        names = env.get_wrapper_attr("measure_names") if has_names else ()
        self.names = list(declared_measures(dict.fromkeys(names)))

    def __call__(self, action: Any, info: Mapping[str, Any]) -> dict[str, Any]:
        values = bonus_only(action, info)
        for name in self.names:
            if name not in info:
                raise UserError(f"the env has {name!r} in measure_names, but not in a step's info")
            values[name] = np.asarray(info[name], np.float64)
        if self.definition:
            data = self.definition.as_batch(self.env.unwrapped.data, self.definition.measure_fields)
            for name, value in self.definition.measures(NUMPY, data, action[None]).items():
                values[name] = value[0]
        return values
