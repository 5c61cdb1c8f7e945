"""MuJoCo Warp's room for contacts and constraints, and the memory that it takes."""

import dataclasses

import pytest
import torch

from neuroevo import TrainingError, UserError
from neuroevo.evaluation.lockstep import warp as warp_engine
from neuroevo.evaluation.lockstep.accelerated import model_for
from neuroevo.settings.registry import SIMULATORS
from neuroevo.tasks.catalog import open_task
from support.mujoco_envs import engine, needs

pytestmark = needs("warp")


def landing():
    """Two hoppers fall for 0.16 s, which puts each foot on the floor with two contacts."""
    worlds = engine("warp", open_task("Hopper-v5", {}, None), 2)
    worlds.reset(torch.arange(2))
    steps = []
    for _ in range(20):
        step = worlds.step(torch.zeros(2, 3), torch.ones(2, dtype=torch.bool))
        steps.append(torch.column_stack([step.observations, step.rewards]))
    return torch.stack(steps)


@pytest.mark.parametrize(
    ("room", "size", "line"),
    [
        ("CONTACTS", 1, "now has 2 contacts"),
        # Warp compiles its solver anew for each number of rows.
        pytest.param("CONSTRAINT_ROWS", 8, "16 constraint rows", marks=pytest.mark.exhaustive),
    ],
)
def test_room_that_runs_out_grows_and_changes_nothing(room, size, line, monkeypatch, capfd):
    expected = landing()
    assert "ran out" not in capfd.readouterr().err
    monkeypatch.setattr(warp_engine, room, size)
    torch.testing.assert_close(landing(), expected, rtol=1e-4, atol=1e-4)
    assert line in capfd.readouterr().err


def test_a_pool_that_cannot_grow_is_named(monkeypatch):
    monkeypatch.setattr(warp_engine, "CONTACTS", 1)
    monkeypatch.setattr(warp_engine, "MOST_CONTACTS", 1)
    with pytest.raises(TrainingError, match="pool of contacts overflowed, at 1 per world"):
        landing()


@pytest.mark.exhaustive
def test_playgrounds_pool_is_named_when_it_overflows():
    def play(contacts):
        task = open_task("playground/BallInCup", {"impl": "warp", "naconmax": contacts}, None)
        reset = task.env.env.reset

        def reset_with_the_ball_in_the_cup(key):
            state = reset(key)
            return state.replace(data=state.data.replace(qpos=state.data.qpos.at[3].set(0.33)))

        task.env.env.reset = reset_with_the_ball_in_the_cup
        worlds = engine("playground", task, 4)
        worlds.reset(torch.arange(4))
        worlds.step(torch.zeros(4, 2), torch.ones(4, dtype=torch.bool))

    play(100)
    with pytest.raises(TrainingError, match=r"pool of 1 contacts.*naconmax=4"):
        play(1)


@pytest.mark.exhaustive
def test_a_playground_task_that_mjx_cannot_hand_to_warp_is_refused():
    with pytest.raises(UserError, match="use impl=jax"):
        open_task("playground/CheetahRun", {"impl": "warp"}, None)


def array_bytes(value):
    if dataclasses.is_dataclass(value):
        return sum(array_bytes(getattr(value, field.name)) for field in dataclasses.fields(value))
    return getattr(value, "capacity", 0)


@pytest.mark.parametrize("env", ["InvertedPendulum-v5", "Pusher-v5", "Humanoid-v5"])
def test_the_estimate_of_a_worlds_memory_is_true(env):
    import mujoco_warp

    model = model_for(open_task(env, {}, None).definition.model, "MuJoCo Warp")
    room = {"nconmax": warp_engine.CONTACTS, "njmax": warp_engine.CONSTRAINT_ROWS}
    one, two = (array_bytes(mujoco_warp.make_data(model, count, **room)) for count in (1, 2))
    assert 1 <= SIMULATORS["warp"].world_bytes(model.nv) / (two - one) < 1.1
