"""Makes the controller that the settings ask for, and finds the policy that it starts from."""

from typing import Any

from neuroevo.controllers.controller import Controller, Policy
from neuroevo.controllers.policy_file import load_for
from neuroevo.controllers.task_info import TaskInfo, require_fit
from neuroevo.errors import UserError
from neuroevo.settings.config import Config
from neuroevo.settings.registry import controller_row
from neuroevo.system.console import warn
from neuroevo.system.lazy import find


def make_controller(task: TaskInfo, config: Config, module: Any = None) -> Controller:
    """Builds the configured controller. `module` is a torch module given as the policy."""
    return find(controller_row(config.policy).controller).for_task(task, config, module)


def starting_policy(task: TaskInfo, config: Config, controller: Controller) -> Policy | None:
    """Loads the policy of --init, and prepares the controller to start from it."""
    if not config.init:
        return None
    start = load_for(config.init, task, config.entry)
    if start.task.env == task.env and start.task.env_args != task.env_args:
        warn(
            f"{config.init} was trained with the env arguments {start.task.env_args}, "
            f"and this run has {task.env_args}"
        )
    require_fit(start.task, task)
    if start.controller.kind != controller.kind:
        raise UserError(f"--init {config.init} needs --policy {start.kind}")
    controller.starting_from(start)
    return start
