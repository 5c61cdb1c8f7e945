"""--max-inputs: PPO prunes a linear policy while it learns."""

import numpy as np
import pytest
import torch

import neuroevo
from neuroevo.algorithms.ppo.networks import Networks
from neuroevo.algorithms.ppo.sparsity import pruned
from neuroevo.controllers.network import Network
from neuroevo.tasks.catalog import open_task
from support.helpers import outcome

SPARSE = {"algo": "ppo", "policy": "linear", "max_inputs": 2, "logger": "none", "quiet": True}


def test_a_pruned_input_is_made_up_for_by_one_that_moves_with_it():
    actions = open_task("Pendulum-v1", {}, None).info.actions
    networks = Networks(Network("linear", 3, 1), actions, 3, (), torch.device("cpu"))
    x, y, noise = torch.randn(3, 4000, generator=torch.Generator().manual_seed(0))
    features = torch.stack([x, x + 0.05 * noise, y], 1)
    parameters = torch.ones(networks.size)
    networks.actor_layers(parameters)[0][:, 0] = torch.tensor([2.0, 1.0, 0.5, 0.1])

    result = pruned(networks, parameters, features, limit=2)
    weights = networks.actor_layers(result)[0][:, 0]
    assert weights.tolist() == pytest.approx([3.0, 0.0, 0.5, 0.1], abs=0.02)
    assert result[networks.critic_place].eq(1).all()


@pytest.mark.slow
def test_it_learns_to_balance_on_two_inputs_for_each_action():
    run = neuroevo.train("CartPole-v1", **SPARSE, generations=80)
    assert "pruning_generations = 60" in (run.path / "config.toml").read_text()
    weights = run.best.member("cpu").genes().view(5, 2)[:-1]
    assert weights.count_nonzero(0).tolist() == [2, 2]
    assert run.history[-1]["return_mean"] > 200


@pytest.mark.slow
def test_pruned_weights_stay_zero_across_a_resume():
    settings = SPARSE | {"pruning_generations": 6, "num_envs": 8, "eval_every": 2}
    actors = []

    def note(progress):
        actors.append(progress.search.parameters.numpy() == 0)

    whole = neuroevo.train("Acrobot-v1", generations=9, callbacks=note, **settings)
    assert actors[5].sum() - actors[1].sum() == 3 * (6 - 2)
    assert np.array_equal(actors[5], actors[8])
    stopped = neuroevo.train("Acrobot-v1", generations=4, **settings)
    assert outcome(neuroevo.resume(stopped, generations=9, quiet=True)) == outcome(whole)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"policy": "mlp"}, "add --policy linear"), ({"refine_after": 5}, "undo the pruning")],
)
def test_what_cannot_stay_pruned_is_refused(settings, message):
    with pytest.raises(neuroevo.UserError, match=message):
        neuroevo.train("Pendulum-v1", **SPARSE | settings)
