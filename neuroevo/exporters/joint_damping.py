"""Completes a walker whose file states its servos' damping without that of the model's joints."""

import copy
from contextlib import closing
from dataclasses import replace

from neuroevo.controllers.controller import Policy
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import UserError
from neuroevo.system.console import printable, warn
from neuroevo.system.trust import require_trusted

_WALKER_CONSTANTS = {"default_pose", "kp", "kd"}
_MODEL_SOURCE = "its model"  # starts the name of a compiled model's digest


def _require_same_model(saved: TaskInfo, now: TaskInfo) -> None:
    """Refuses a changed model, or changed files if another MuJoCo or machine compiled it."""
    models = {name for name in saved.sources if name.startswith(_MODEL_SOURCE)}
    comparable = models & now.sources.keys()
    for name in comparable or saved.sources.keys() - models:
        if saved.sources[name] != now.sources.get(name):
            raise UserError(f"{name} has changed since training")
    if models and not comparable:
        warn(
            "KD includes the damping of the model's joints as they are now. Another MuJoCo or "
            "machine trained this policy, so a change to a file that the model includes would go "
            "unseen"
        )


def _constants_from_model(saved: TaskInfo) -> dict[str, list[float]]:
    """Opens the policy's task, and gives the constants that a policy trained now would store."""
    from neuroevo.tasks.catalog import open_task  # no other export needs a simulator

    require_trusted(saved.env, "--env")
    with closing(open_task(saved.env, saved.env_args, saved.max_episode_steps)) as task:
        _require_same_model(saved, task.info)
        if task.info.onboard is None:
            raise UserError("its task no longer has a control loop")
        return task.info.onboard["constants"]


def with_joint_damping(policy: Policy) -> Policy:
    """Returns a copy with the total `kd` and with `model_damping`, if the policy lacks them.

    If the model that it was trained on cannot be had, the copy has no `kd` at all.
    """
    onboard = policy.task.onboard
    stored = onboard["constants"] if onboard else {}
    if not onboard or "model_damping" in stored or not stored.keys() >= _WALKER_CONSTANTS:
        return policy
    constants = {name: values for name, values in stored.items() if name != "kd"}
    try:
        now = _constants_from_model(policy.task)
        constants |= {name: now[name] for name in ("kd", "model_damping") if name in now}
    except UserError as error:
        warn(
            printable(
                "the export has no KD or MODEL_DAMPING. This policy's file does not hold the "
                f"damping of the model's joints, and {error}. Put the model back as it was, or "
                "continue the run on today's with `neuroevo resume`, and export again"
            )
        )
    completed = copy.copy(policy)
    completed.task = replace(policy.task, onboard={**onboard, "constants": constants})
    return completed
