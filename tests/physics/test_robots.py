"""Published robots, from the models that MuJoCo Playground installs."""

import pytest

from benchmarks.robots import FEET_ONLY, ON_ROUGH_GROUND, dm_control_files, feet_only
from neuroevo.evaluation.check.checking import check, check_model
from support.mujoco_envs import needs

pytestmark = needs("playground")


def assert_agrees(findings):
    assert findings.agreement.failed == 0
    assert findings.agreement.median_error < 1e-4
    assert findings.agreement.error_at_99_percent < 1e-2


@pytest.mark.parametrize(
    "robot",
    [
        name if name == "Go1" else pytest.param(name, marks=pytest.mark.exhaustive)
        for name in FEET_ONLY
    ],
)
def test_a_feet_only_robot_agrees_with_mujoco_and_its_sensors_can_be_read(robot):
    findings = check_model(feet_only(robot), robot, 2000)
    assert_agrees(findings)
    assert findings.opt_in
    assert not findings.unreadable_sensors


@pytest.mark.parametrize(
    "robot",
    [
        name if name == "T1" else pytest.param(name, marks=pytest.mark.exhaustive)
        for name in ON_ROUGH_GROUND
    ],
)
def test_a_robot_on_rough_ground_fuses(robot):
    findings = check_model(feet_only(robot, "rough"), robot, 1000)
    assert findings.fused
    assert findings.agreement.median_error < 1e-4
    assert not findings.unreadable_sensors


@pytest.mark.filterwarnings("ignore:compiler attribute")
def test_the_dm_control_models(request):
    states = 2000 if request.config.getoption("--exhaustive") else 0
    findings = {path.stem: check(str(path), {}, states) for path in dm_control_files()}
    assert [name for name, each in findings.items() if not each.fused] == []
    for each in findings.values():
        if each.agreement:
            assert_agrees(each)
