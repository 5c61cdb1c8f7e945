"""The PyTorch operators, one per kernel. Shapes are written beside each `Arguments` in cuda/.

A `specialization` is the text that fixes a kernel's shapes, controller and task.
"""

from neuroevo.kernels.ops.breeding import (
    Trees,
    family_draw,
    family_regrow,
    family_step,
    tree_breed,
    tree_front,
    tree_grow,
    tree_probes_draw,
    tree_probes_score,
    vector_breed,
)
from neuroevo.kernels.ops.draws import noise, restart, sample, uniform_states
from neuroevo.kernels.ops.episodes import (
    RolloutResult,
    act,
    dense,
    interleave,
    rollout,
    tally,
    transition,
)
from neuroevo.kernels.ops.gaussians import noise_sums, search_step
from neuroevo.kernels.ops.ppo import (
    adam,
    advantages,
    critic_values,
    ppo_gradient,
    ppo_loss,
    standardize,
)
from neuroevo.kernels.ops.programs import tree_data, tree_loss, tree_lower, tree_prepare
from neuroevo.kernels.ops.scores import (
    ars_weights,
    island_report,
    normalize,
    rank_costs,
    rank_weights,
    renormalize,
    roulette,
    score_members,
    score_runs,
    select_parents,
)
from neuroevo.kernels.ops.segments import collect, count_episodes, explore
