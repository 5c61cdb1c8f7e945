"""Models that mix every supported feature, against MuJoCo."""

import copy

import mujoco
import numpy as np
import pytest
import torch

from neuroevo.evaluation.check.agreement import visit
from neuroevo.evaluation.check.checking import check_model
from neuroevo.evaluation.variation import Variation
from neuroevo.physics import forward
from neuroevo.physics.linear.articulated import ArticulatedSystem
from neuroevo.physics.linear.dense import DenseSystem
from neuroevo.physics.model import GEOM_SHAPES, VARIABLE_FIELDS
from neuroevo.physics.sensors.fields import FIELDS
from neuroevo.physics.sensors.readers import SENSORS
from support.emulator import emulate_cuda
from support.helpers import few_in_ci
from support.one_step import Reader, assert_close, mujoco_step, stepped
from support.random_models import FIRST_SEARCHED_SEED, ROUGH_SEEDS, random_model

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", few_in_ci(range(FIRST_SEARCHED_SEED), [1, 8]))
def test_a_step_agrees_with_mujoco(seed):
    agreement = check_model(random_model(seed), "random", 2000).agreement
    print(agreement)
    assert agreement.failed == 0
    assert agreement.median_error < 1e-4
    assert agreement.error_at_99_percent < 1e-2


@pytest.mark.parametrize("seed", few_in_ci(range(FIRST_SEARCHED_SEED), [3]))
@pytest.mark.parametrize("system", [ArticulatedSystem, DenseSystem])
def test_either_way_of_solving_suits_any_model(seed, system, monkeypatch):
    monkeypatch.setattr(forward, "system_for", lambda pose, inertias, _: system(pose, inertias))
    test_a_step_agrees_with_mujoco(seed)


@pytest.mark.parametrize("seed", few_in_ci(range(FIRST_SEARCHED_SEED, ROUGH_SEEDS.stop), [29]))
def test_a_step_agrees_with_mujoco_where_that_searches_for_contacts(seed):
    agreement = check_model(random_model(seed), "random", 2000).agreement
    print(agreement)
    assert agreement.failed == 0
    assert agreement.wrong < 20
    # Seed 30 rests on ellipsoids. In 27, the end of a cylinder with a wide gap lies on the bumps.
    assert agreement.median_error < (2e-3 if seed == 30 else 1e-3)
    assert agreement.searched < (600 if seed == 27 else 250)


def frame_sensors():
    """Each kind of frame, alone and against another."""
    sensors = ""
    for kind in ("pos", "quat", "xaxis", "yaxis", "zaxis", "linvel", "angvel"):
        sensors += f'<frame{kind} objtype="body" objname="body0"/>'
        sensors += f'<frame{kind} objtype="site" objname="body2" reftype="geom" refname="body1_0"/>'
    for kind in ("linacc", "angacc"):
        sensors += f'<frame{kind} objtype="xbody" objname="body2"/>'
        sensors += f'<frame{kind} objtype="geom" objname="post"/>'
    return sensors


EVERY_SENSOR = f"""{frame_sensors()}
    <accelerometer site="body0"/> <velocimeter site="body2"/> <gyro site="body2" cutoff="2"/>
    <magnetometer site="body1"/> <force site="body1"/> <torque site="body1"/> <clock/>
    <jointpos joint="hip"/> <jointvel joint="reach"/> <jointactuatorfrc joint="hip"/>
    <ballquat joint="shoulder"/> <ballangvel joint="shoulder"/>
    <tendonpos tendon="along"/> <tendonvel tendon="along"/>
    <actuatorpos actuator="servo"/> <actuatorvel actuator="servo"/> <actuatorfrc actuator="servo"/>
    <subtreecom body="body1"/> <subtreelinvel body="body4"/> <subtreeangmom body="body4"/>
    <touch site="body0"/> <touch site="body1"/> <touch site="body2"/> <touch site="body3"/>
    <touch site="body5"/>
    <rangefinder site="body5"/> <rangefinder site="body1" data="dist dir origin point" cutoff="2"/>
    <contact geom1="floor" body2="body0"/>
    <contact site="body3" reduce="mindist" data="found dist"/>
    <contact subtree1="body4" num="2" reduce="mindist" data="found force torque dist pos normal"/>
    <contact body1="body5" reduce="maxforce" data="force normal tangent"/>
    <contact subtree1="body4" geom2="floor" reduce="netforce" data="found force torque pos"/>"""


@pytest.mark.parametrize("seed", few_in_ci(range(6), [2]))
def test_every_field_and_sensor_agrees_with_mujoco(seed):
    model = random_model(seed, EVERY_SENSOR, gaps=False)
    assert set(model.sensor_type) == set(SENSORS)
    definition = Reader(model, tuple(FIELDS), frame_skip=2)
    visits = visit(Reader(model, frame_skip=5), 600)
    states = (visits.qpos, visits.qvel, visits.ctrl, visits.act)
    found = stepped(definition, *states).observations.numpy()
    datas = [mujoco_step(model, *state, steps=2) for state in zip(*states, strict=True)]

    for name in FIELDS:
        expected = np.array([np.ravel(getattr(data, name)) for data in datas])
        own, found = np.split(found, [expected.shape[1]], axis=1)
        if name != "sensordata":
            assert_close(own, expected, name)
            continue
        for sensor, (start, size) in enumerate(
            zip(model.sensor_adr, model.sensor_dim, strict=True)
        ):
            columns = slice(start, start + size)
            # A sensor that is mostly silent is judged on the states in which it is not.
            rows = (own[:, columns] != 0).any(1) | (expected[:, columns] != 0).any(1)
            if rows.any():
                label = f"{mujoco.mjtSensor(model.sensor_type[sensor]).name} {sensor}"
                assert_close(own[rows, columns], expected[rows, columns], label)


class Varied(Reader):
    def vary_model(self, model, random):
        for name in VARIABLE_FIELDS:
            array = getattr(model, name)
            if name in GEOM_SHAPES:
                array = array[:2]  # the floor and the post
            array *= random.uniform(0.8, 1.2, array.shape)
        model.geom_quat[:2] /= np.linalg.norm(model.geom_quat[:2], axis=1, keepdims=True)


@pytest.mark.parametrize("seed", few_in_ci(range(6), [4]))
def test_fields_that_differ_by_world(seed):
    model = random_model(seed)
    definition = Varied(model, frame_skip=5)
    variation = Variation(definition)
    visits = visit(Reader(model, frame_skip=5), 400)
    states = (visits.qpos, visits.qvel, visits.ctrl, visits.act)
    generator = np.random.default_rng(0)
    values = []
    expected = []
    for state in zip(*states, strict=True):
        own = copy.copy(model)
        definition.vary_model(own, generator)
        mujoco.mj_setConst(own, mujoco.MjData(own))
        arrays = {name: getattr(own, name)[None] for name in variation.names}
        values.append(variation.varied.values_in(arrays, 1)[0])
        expected.append(mujoco_step(own, *state, steps=5).qvel)

    step = stepped(definition, *states, np.array(values))
    errors = abs(step.observations.numpy() - expected).max(1)
    assert np.median(errors) < 1e-4
    assert np.quantile(errors, 0.99) < 1e-2
    assert np.median(abs(visits.next_qvel - expected).max(1)) > 0.01


@pytest.mark.parametrize("seed", few_in_ci([1, 24, 29, 33], [29]))
def test_neighbors_and_the_back_end_change_no_bit(seed, monkeypatch):
    definition = Reader(random_model(seed))
    definition.frame_skip = 5
    visits = visit(definition, 203)
    states = (visits.qpos, visits.qvel, visits.ctrl, visits.act)
    expected = stepped(definition, *states).observations

    order = np.random.default_rng(0).permutation(203)
    qpos, qvel, ctrl, act = (part[order] for part in states)
    sound = np.arange(203) % 7 > 0
    qvel[~sound] = np.nan
    step = stepped(definition, qpos, qvel, ctrl, act)
    assert step.rewards[~sound].isnan().all()
    assert torch.equal(step.observations[sound], expected[order][sound])

    emulate_cuda(monkeypatch)
    assert torch.equal(stepped(definition, *states).observations, expected)
