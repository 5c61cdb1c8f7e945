"""Engines and exports follow what a subclass changes after its base class has been made."""

import copy
import runpy

import mujoco
import numpy as np
import pytest

import neuroevo
from support.helpers import ROOT, Contestants
from support.one_step import task_of

CART = """<mujoco> <option timestep="0.01"/> <worldbody> <body name="cart">
  <joint name="rail" type="slide" axis="1 0 0"/> <geom size="0.1" mass="1"/> </body> </worldbody>
  <actuator> <motor joint="rail" ctrlrange="-1 1"/> </actuator> </mujoco>"""
DRONE = (ROOT / "envs/robots/drone.xml").read_text()


class Cart(neuroevo.MujocoTask):
    reset_noise = 0.0

    def __init__(self, text=CART):
        super().__init__(text)
        self.fused_model = copy.copy(self.model)
        self.fused_model.geom_contype[:] = 0
        self.top_speed = self.action_space.high[0] / self.dt

    def reward(self, xp, data, action, velocity):
        return velocity


def exported(definition):
    policy = Contestants(task_of(definition), "linear", 1).policy(0)
    return runpy.run_path(str(neuroevo.export(policy, "robot.py")))


@pytest.mark.parametrize("sim", ["mujoco", pytest.param("fused", marks=pytest.mark.slow)])
def test_every_engine_has_the_edited_model(sim):
    def edited():
        task = Cart()
        task.model.body("cart").mass = 4
        task.model.opt.timestep = 0.125
        task.model.actuator_ctrlrange[:] = [-8, 8]
        task.frame_skip = 2
        return task

    with neuroevo.Evaluator(edited, sim=sim, policy="linear", max_episode_steps=1) as evaluator:
        result = evaluator(np.full((1, evaluator.parameters), 100.0), seeds=[0])
    state = result.measures["final_observation"].flatten().tolist()
    assert state == pytest.approx([0.09375, 0.5])  # two steps at the full 2 m/s^2
    assert result.returns.item() == pytest.approx(0.375)


def test_the_fused_copy_keeps_its_own_collisions():
    task = Cart()
    task.model.geom_contype[:] = 2
    task.model.geom_friction[:, 0] = 0.25
    fused = task_of(task).definition.fused_model
    assert (fused.geom_contype[0], fused.geom_friction[0, 0]) == (0, 0.25)


def test_a_fused_copy_does_not_outlast_its_model():
    task = Cart()
    task.model = mujoco.MjModel.from_xml_string(CART.replace("<geom", '<geom size="1"/> <geom'))
    assert task_of(task).definition.fused_model is None


def test_a_fused_model_with_fewer_geoms_follows_too():
    task = Cart(CART.replace("<geom", '<geom size="1" mass="0"/> <geom'))
    task.fused_model = mujoco.MjModel.from_xml_string(CART)
    task.model.dof_damping[:] = 3
    assert task_of(task).definition.fused_model.dof_damping.tolist() == [3]


def test_a_walkers_fused_copy_and_export_follow_its_edits():
    task = neuroevo.Walk(kp=20)
    task.model.body("trunk").mass += 5
    task.model.dof_damping[6:] = 1.5
    task.model.actuator_gainprm[:, 0] = 50
    task.model.actuator_biasprm[:, 1] = -50
    task.model.opt.gravity[2] = -5
    task.speeds = np.array([0.5, 0, 0])
    module = exported(task)
    stated = [module[name][0] for name in ("KP", "KD", "MODEL_DAMPING")]
    assert stated == pytest.approx([50, 2.1, 1.5])
    for name in ("body_mass", "dof_damping", "actuator_biasprm", "dof_invweight0"):
        np.testing.assert_array_equal(getattr(task.fused_model, name), getattr(task.model, name))
    assert task.fused_model.opt.gravity[2] == -5
    assert np.count_nonzero(task.fused_model.geom_conaffinity) == 8  # the feet and the shins
    assert task.speeds.tolist() == [0.5, 0, 0]


@pytest.mark.parametrize("replaces", [False, True])
def test_a_heavier_drone_exports_more_thrust(replaces):
    task = neuroevo.Hover()
    if replaces:
        heavy = DRONE.replace("<freejoint/>", '<freejoint/> <geom size="0.01" mass="0.3"/>')
        task.model = mujoco.MjModel.from_xml_string(heavy)
    else:
        task.model.body("frame").mass += 0.3
    assert exported(task)["HOVER_CONTROLS"] == pytest.approx([9.81 / 4] * 4, rel=1e-3)
    assert task.fused_model.body_subtreemass[1] == pytest.approx(1.0, rel=1e-3)


@pytest.mark.parametrize(("base", "timestep"), [(neuroevo.Walk, 0.005), (neuroevo.Hover, 0.01)])
@pytest.mark.parametrize("on_class", [True, False])
def test_a_robot_keeps_the_frame_skip_and_the_length_that_it_is_given(base, timestep, on_class):
    given = {"frame_skip": 1, "max_episode_steps": 70}
    task = type("Quick", (base,), given if on_class else {})()
    vars(task).update({} if on_class else given)
    info = task_of(task).info
    assert (info.onboard["period"], info.max_episode_steps) == (timestep, 70)


def test_a_robots_episode_and_period_outlast_another_timestep():
    task = neuroevo.Walk()
    task.model.opt.timestep = 0.002
    info = task_of(task).info
    assert (task.frame_skip, info.onboard["period"], info.max_episode_steps) == (10, 0.02, 500)


@pytest.mark.parametrize(
    ("make", "attributes", "message"),
    [
        (lambda: Cart(CART.replace("0.01", "1e-9")), {}, "at least 1e-06 s"),
        (Cart, {"frame_skip": 10**9}, "from 1 to 10,000"),
        (Cart, {"frame_skip": 0.5}, "whole number"),
        (Cart, {"dt": 0.5}, "an action lasts 0.01 s"),
        (neuroevo.Walk, {"frame_skip": 20}, "needs a control_period under"),
        (lambda: neuroevo.Walk(control_period=0.01), {"frame_skip": 3}, "conflicts with"),
    ],
)
def test_timing_that_cannot_be_simulated_is_refused(make, attributes, message):
    with pytest.raises(neuroevo.UserError, match=message):
        task = make()
        vars(task).update(attributes)
        task_of(task)
