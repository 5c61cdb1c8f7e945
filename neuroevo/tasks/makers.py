"""Finds what makes the env that a user names, and checks its arguments."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from neuroevo.errors import UserError, unknown
from neuroevo.system import user_code
from neuroevo.system.lazy import find
from neuroevo.system.portable import portable_spec
from neuroevo.tasks.mujoco.timing import check_frame_skip
from neuroevo.tasks.robots.settings import WALK_DEFAULTS, walk_defaults
from neuroevo.tasks.task import quiet_mujoco

EnvFactory = Callable[..., Any]
_GYMNASIUM = Path(gym.__file__).parent

# Tasks named FAMILY/NAME, and the function that opens each family's by name and arguments.
FAMILIES = {"brax": "tasks.jax_envs:open_brax", "playground": "tasks.jax_envs:open_playground"}
# The tasks for a user's own robot, and their classes.
ROBOT_TASKS = {
    "robot/walk": "tasks.robots.walk:Walk",
    "robot/hover": "tasks.robots.hover:Hover",
    "robot/reach": "tasks.robots.arms.reach:Reach",
}


class Maker(NamedTuple):
    make: Callable[[], Any]  # can be sent to another process
    stock: str | None = None  # the entry point, if this is Gymnasium's own env
    family: str | None = None
    origin: Any = None  # the function, class or module that the user named


def _is_foreign_method(value: Any) -> bool:
    if not inspect.isfunction(value):
        return False
    return not Path(value.__code__.co_filename).is_relative_to(_GYMNASIUM)


def _changeable_attributes(env_class: type) -> dict[str, Any]:
    """Returns what a script may have set on the class, which a worker's import would lack."""
    return {
        name: value
        for name, value in vars(env_class).items()
        if _is_foreign_method(value)
        or (isinstance(value, int | float | str | list | tuple) and not name.startswith("_"))
    }


def _refuse_a_shadowed_model(arguments: Mapping[str, Any]) -> None:
    """Refuses the bare name of a user's file, since Gymnasium would take its own model."""
    name = arguments.get("xml_file")
    if not isinstance(name, str) or name.startswith((".", "~")) or not Path(name).is_file():
        return
    gymnasiums = _GYMNASIUM / "envs/mujoco/assets" / name  # an absolute name stays as it is
    if not gymnasiums.is_file() or gymnasiums.read_bytes() != Path(name).read_bytes():
        raise UserError(
            f"xml_file={name} means Gymnasium's own {gymnasiums}, and not your "
            f"{Path(name).resolve()}; write xml_file=./{name} for yours, or the full path of either"
        )


def try_a_step(env: Any, arguments: Mapping[str, Any]) -> None:
    """Steps a stock env, since those take most arguments unchecked and fail only when they run."""
    check_frame_skip(arguments.get("frame_skip", 1))
    if arguments.get("render_mode") != "human":  # which would open a window
        env.reset(seed=0)
        env.action_space.seed(0)
        float(env.step(env.action_space.sample())[1])


def _make_registered(
    spec: EnvSpec, arguments: Mapping[str, Any], horizon: int | None, attributes: Mapping[str, Any]
) -> Any:
    """Makes a registered env, with the class `attributes` of the process that opened the task."""
    for name, value in attributes.items():
        setattr(load_env_creator(str(spec.entry_point)), name, value)
    if "mujoco" in sys.modules or "mujoco" in str(spec.entry_point):
        quiet_mujoco()
    return gym.make(spec, max_episode_steps=horizon, disable_env_checker=True, **arguments)


def _make_with(factory: EnvFactory, arguments: Mapping[str, Any]) -> Any:
    quiet_mujoco()
    own = dict(arguments)
    with walk_defaults(own.pop(WALK_DEFAULTS, {})):
        return factory(**own)


def _registered_spec(name: str) -> EnvSpec | None:
    """Looks up an env's id. Returns None where MODULE:NAME names a factory instead."""
    module, _, env_id = name.rpartition(":")
    if module:
        imported = user_code.import_module(module)
        may_be_factory = user_code.names_a_file(name) or hasattr(imported, env_id)
        if env_id not in gym.registry and may_be_factory:
            return None
    if name.endswith(".py"):
        raise UserError(f"name the function that makes the env, as in {name}:make_env")
    if env_id not in gym.registry:
        hint = "" if module else " (name an env of your own as MODULE:ID or FILE.py:FACTORY)"
        raise UserError(f"{unknown('task', env_id, gym.registry)}{hint}")
    return portable_spec(gym.registry[env_id])


def _check_arguments(creator: Any, arguments: Mapping[str, Any], are_all: bool) -> None:
    """Checks arguments against a signature. `are_all` says that no registration adds others."""
    try:
        parameters = inspect.signature(creator).parameters
    except ValueError:  # some built-in callables have none
        return
    missing = [key for key in user_code.required_parameters(creator) if key not in arguments]
    if are_all and missing:
        raise UserError(
            f"the env needs the argument {missing[0]}; give it as --env-args {missing[0]}=VALUE"
        )
    takes_any = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    strangers = arguments.keys() - parameters.keys() - {WALK_DEFAULTS}
    if strangers and not takes_any:
        raise unknown("env argument", min(strangers), parameters)
    for key, value in arguments.items():
        default = parameters[key].default if key in parameters else None
        if isinstance(value, str | list | dict) and type(default) in (bool, float):
            what = "text" if isinstance(value, str) else "no number"
            raise UserError(
                f"env argument {key}={value!r} is {what}, and its default is {default!r}"
            )


def find_maker(
    name: str, arguments: Mapping[str, Any], horizon: int | None, factory: EnvFactory | None
) -> Maker:
    """Finds what makes the env of this name, unless a `factory` takes the name's place."""
    if not factory and name.startswith("robot/") and name not in gym.registry and ":" not in name:
        if name not in ROBOT_TASKS:
            raise unknown("task", name, ROBOT_TASKS)
        factory = find(ROBOT_TASKS[name])
    if factory:
        _check_arguments(factory, arguments, are_all=True)
        return Maker(functools.partial(_make_with, factory, arguments), origin=factory)
    family = name.partition("/")[0]
    if family in FAMILIES and ":" not in name:
        return Maker(functools.partial(find(FAMILIES[family]), name, arguments), family=family)
    spec = _registered_spec(name)
    if spec is None:
        factory = user_code.find_factory(name)
        _check_arguments(factory, arguments, are_all=True)
        by_name = functools.partial(user_code.call_factory, name)
        return Maker(functools.partial(_make_with, by_name, arguments), origin=factory)

    entry_point: Any = spec.entry_point
    creator: Any = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    _check_arguments(creator, arguments, are_all=False)
    is_gymnasiums = str(entry_point).startswith("gymnasium.envs.") and inspect.isclass(creator)
    attributes = _changeable_attributes(creator) if is_gymnasiums else {}
    is_patched = any(map(_is_foreign_method, attributes.values()))
    is_stock = is_gymnasiums and not spec.additional_wrappers and not is_patched
    if is_gymnasiums:
        _refuse_a_shadowed_model(arguments)
    make = functools.partial(_make_registered, spec, arguments, horizon, attributes)
    module = name.rpartition(":")[0]
    origin = user_code.import_module(module) if module else None
    return Maker(make, entry_point if is_stock else None, origin=origin)
