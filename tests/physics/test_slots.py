"""A world that runs out of contact slots is counted, named and played again with more."""

import functools

import mujoco
import numpy as np
import pytest
import torch

import neuroevo
from neuroevo.evaluation.check.checking import check_model
from neuroevo.evaluation.fused import mujoco_task
from neuroevo.evaluation.fused.worlds import FusedWorlds
from neuroevo.physics.constraints.slots import SlotCounts
from support.helpers import CPU, outcome
from support.one_step import Reader, mujoco_step, stepped, task_of

pytestmark = pytest.mark.slow

# A ball that slides down into a ring of ten pegs, or misses it.
PEGS = "".join(
    f'<geom name="peg{index}" size="0.05" pos="{0.2 * np.cos(angle)} {0.2 * np.sin(angle)} 0"/>'
    for index, angle in enumerate(np.linspace(0, 2 * np.pi, 10, endpoint=False))
)
RING = f"""<mujoco> <worldbody> {PEGS}
  <body> <joint name="x" type="slide" axis="1 0 0"/> <joint type="slide" axis="0 0 1"/>
    <geom name="ball" size="0.2" pos="0 0 0.16"/> </body>
  </worldbody> <actuator> <motor joint="x" gear="3" ctrlrange="-1 1"/> </actuator> </mujoco>"""


class Ring(neuroevo.MujocoTask):
    max_episode_steps = 60

    def __init__(self):
        super().__init__(RING)

    def start(self, seed):
        return np.array([0.0 if seed % 4 == 0 else 0.3, 0.0]), np.zeros(2)

    def reward(self, xp, data, action, velocity):
        return data.qpos[:, 1] + velocity


def play(sim):
    with neuroevo.Evaluator(Ring, policy="linear", sim=sim) as evaluator:
        return evaluator(np.zeros((3, evaluator.parameters)), seeds=range(4))


def test_a_rollout_goes_on_with_more_slots_and_gives_the_same_bits(capsys, monkeypatch):
    result = play("fused")
    err = capsys.readouterr().err
    assert "3 of 12 worlds needed over 8 contact slots" in err
    assert 'geom "peg9" with geom "ball"; running them again with 16' in err
    assert set(result.measures) == {"survival_bonus", "final_observation", "effort"}
    assert torch.allclose(result.returns, play("mujoco").returns, atol=1e-4)

    roomy = functools.partial(mujoco_task.mujoco_dynamics, slots=SlotCounts(16, 16))
    monkeypatch.setattr(mujoco_task, "mujoco_dynamics", roomy)
    assert torch.equal(play("fused").returns, result.returns)
    assert "slots" not in capsys.readouterr().err


def test_ppo_collects_again_with_more_slots_and_gives_the_same_bits(capsys, monkeypatch):
    def train():
        settings = {"num_envs": 8, "hidden": 4, "generations": 2, "test_episodes": 0}
        return neuroevo.train(Ring, algo="ppo", eval_episodes=2, eval_early=False, **settings)

    cramped = train()
    assert "running them again with 16" in capsys.readouterr().err
    assert not any(row["failed"] for row in cramped.history)

    roomy = functools.partial(mujoco_task.mujoco_dynamics, slots=SlotCounts(16, 16))
    monkeypatch.setattr(mujoco_task, "mujoco_dynamics", roomy)
    assert outcome(train()) == outcome(cramped)


def test_at_the_limit_such_a_world_fails_alone(capsys, monkeypatch):
    monkeypatch.setattr(mujoco_task, "MAX_SLOTS", SlotCounts(8, 8))
    assert play("fused").returns.isnan().tolist() == [[True, False, False, False]] * 3
    assert "warning: 3 of 12 worlds needed over 8 contact slots" in capsys.readouterr().err


@pytest.mark.parametrize("policy", ["linear", torch.nn.Linear(4, 1)], ids=["kernel", "module"])
def test_a_run_that_fails_for_lack_of_slots_is_told_so(policy, monkeypatch):
    monkeypatch.setattr(mujoco_task, "MAX_SLOTS", SlotCounts(8, 8))
    monkeypatch.setattr(Ring, "start", lambda self, seed: (np.zeros(2), np.zeros(2)))
    monkeypatch.setattr(Ring, "action_to_controls", lambda self, xp, data, action: 0 * action)
    with pytest.raises(neuroevo.TrainingError, match=r"8 contact slots.*--sim mujoco") as failure:
        neuroevo.train(Ring, policy=policy, generations=1, population=4)
    assert "--sigma" not in str(failure.value)


def test_a_run_that_fails_for_lack_of_mujocos_memory_is_told_so(monkeypatch):
    monkeypatch.setattr(Ring, "start", lambda self, seed: (np.array([0, -0.02]), np.zeros(2)))
    task = Ring()
    task.model = mujoco.MjModel.from_xml_string(RING.replace("<world", '<size memory="9K"/><world'))
    with pytest.raises(neuroevo.TrainingError, match=r"members failed.*<size memory>"):
        neuroevo.train(lambda: task, sim="mujoco", generations=1, population=4)


def test_check_names_a_lack_of_slots(monkeypatch):
    monkeypatch.setattr(mujoco_task, "MAX_SLOTS", SlotCounts(8, 8))
    (blocker,) = check_model(Ring().model, "ring", 300).blockers
    assert "over 8 contact slots" in blocker.remedy


def test_a_single_step_is_taken_again(capsys):
    model = Ring().model
    qpos = np.array([[0.0, -0.02], [0.3, -0.02], [0.0, 1.0]])
    step = stepped(Reader(model), qpos, np.zeros((3, 2)), np.ones((3, 1)), slots=SlotCounts(3, 3))
    err = capsys.readouterr().err
    assert "again with 6" in err
    assert "again with 12" in err
    expected = [mujoco_step(model, start, 0, 1).qvel for start in qpos]
    assert np.allclose(step.observations, expected, atol=1e-5)
    assert step.rewards.isfinite().all()


def test_only_the_kind_of_slot_that_ran_out_is_doubled():
    loose_ring = RING.replace(PEGS, f'<body> <joint type="slide"/> {PEGS} </body>')
    model = mujoco.MjModel.from_xml_string(
        loose_ring.replace("<worldbody>", '<worldbody><geom size="1" pos="0 0 -2"/>')
    )
    found = mujoco_task.mujoco_dynamics(Reader(model), SlotCounts(4, 4))
    worlds = FusedWorlds(task_of(Reader(model)), found, CPU)
    worlds.resize(1)
    starts = found.initial_states([0])
    starts[:, :3] = 0, 0, -0.02
    worlds.place(slice(None), starts)
    step = worlds.step(torch.zeros(1, 1), torch.ones(1, dtype=torch.bool))
    assert found.capacity.slots == SlotCounts(with_fixed=4, both_moving=16)
    assert np.allclose(
        step.observations, mujoco_step(model, starts[0, :3], starts[0, 3:6], 0).qvel, atol=1e-4
    )
