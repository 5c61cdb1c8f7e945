"""The PyTorch operators, one per kernel. Shapes are written beside each `Arguments` in cuda/.

A `specialization` is the text that fixes a kernel's shapes, controller and task.
"""

from neuroevo.kernels.ops.breeding import Trees, tree_exchange, tree_grow
from neuroevo.kernels.ops.draws import noise
from neuroevo.kernels.ops.episodes import act, dense, interleave, rollout, tally, transition
from neuroevo.kernels.ops.programs import tree_data, tree_lower

__all__ = [
    "Trees",
    "act",
    "dense",
    "interleave",
    "noise",
    "rollout",
    "tally",
    "transition",
    "tree_data",
    "tree_exchange",
    "tree_grow",
    "tree_lower",
]
