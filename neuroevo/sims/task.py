"""Opens the task that a user names."""

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from neuroevo.controllers.controller import TaskInfo
from neuroevo.controllers.spaces import build_space
from neuroevo.errors import UserError, missing_extra, unknown
from neuroevo.sims import user_code
from neuroevo.sims.classic import CLASSIC_TASKS
from neuroevo.sims.gym_spaces import describe_space
from neuroevo.trees.text import variable_names

EnvFactory = Callable[..., Any]

UNLIMITED_HORIZON = 10_000  # steps that an episode may take when nothing limits it


@dataclass(frozen=True)
class Task:
    info: TaskInfo
    env: Any  # one instance, for the process that opened the task
    make: Callable[[], Any]  # makes another, in any process
    stock: str | None  # the entry point, if this is Gymnasium's own env with no wrappers added

    @property
    def horizon(self) -> int:
        return self.info.max_episode_steps or UNLIMITED_HORIZON


def endless_episode(env: str) -> UserError:
    return UserError(
        f"{env} has no time limit, and an episode was still going after {UNLIMITED_HORIZON:,} steps; "
        "set --max-episode-steps"
    )


def require_fit(own: TaskInfo, other: TaskInfo) -> None:
    """Refuses a policy made for `own` whose observations or actions are not those of `other`."""
    if own.observations.inputs != other.observations.inputs:
        raise UserError(
            f"the policy reads {own.observations.inputs} observations of {own.env}, "
            f"and {other.env} gives {other.observations.inputs}"
        )
    kinds = own.action_space["type"], other.action_space["type"]
    if (own.actions.outputs, kinds[0]) != (other.actions.outputs, kinds[1]):
        raise UserError(
            f"the policy has {own.actions.outputs} {kinds[0]} outputs for {own.env}, "
            f"and {other.env} takes {other.actions.outputs} of {kinds[1]}"
        )


def canonical_name(env: str) -> str:
    """A task's name as runs and presets spell it, whatever its case or the working folder."""
    if user_code.names_a_file(env):
        return user_code.absolute_reference(env)
    return env if env in gym.registry else {name.lower(): name for name in gym.registry}.get(env.lower(), env)


def quiet_mujoco() -> None:
    """Keeps MuJoCo from writing MUJOCO_LOG.TXT. Its warnings about unstable worlds are counted instead."""
    import mujoco

    mujoco.set_mju_user_warning(lambda message: None)


def _make_registered(spec: EnvSpec, arguments: Mapping[str, Any], horizon: int | None) -> gym.Env[Any, Any]:
    if "mujoco" in sys.modules or "mujoco" in str(spec.entry_point):
        quiet_mujoco()
    return gym.make(spec, max_episode_steps=horizon, disable_env_checker=True, **arguments)


def _make_with(factory: EnvFactory, arguments: Mapping[str, Any]) -> Any:
    quiet_mujoco()
    return factory(**arguments)


def portable_spec(spec: EnvSpec) -> EnvSpec:
    """Workers have no __main__ of the user's, so an entry point there must travel as the class itself."""
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator: Any = load_env_creator(spec.entry_point)
        return dataclasses.replace(spec, entry_point=creator)
    return spec


def _registered_spec(name: str) -> EnvSpec | None:
    """None where MODULE:NAME names a factory and not an id."""
    module, _, env_id = name.rpartition(":")
    if module:
        imported = user_code.import_module(module)
        if env_id not in gym.registry and (user_code.names_a_file(name) or hasattr(imported, env_id)):
            return None
    if name.endswith(".py"):
        raise UserError(f"name the function that makes the env, as in {name}:make_env")
    if env_id not in gym.registry:
        hint = "" if module else " (name an env of your own as MODULE:ID or FILE.py:FACTORY)"
        raise UserError(f"{unknown('task', env_id, gym.registry)}{hint}")
    return portable_spec(gym.registry[env_id])


def _check_arguments(creator: Any, arguments: Mapping[str, Any]) -> None:
    parameters = inspect.signature(creator).parameters
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in arguments.keys() - parameters.keys():
            raise unknown("env argument", key, parameters)
    for key, value in arguments.items():
        default = parameters[key].default if key in parameters else None
        if isinstance(value, str) and type(default) in (bool, float):
            raise UserError(f"env argument {key}={value!r} is text, and its default is {default!r}")


def _declared_horizon(env: Any) -> int | None:
    limits = []
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(limits, default=None)


def _names(env: Any, stock: str | None, role: str, count: int, prefix: str) -> tuple[str, ...]:
    source = CLASSIC_TASKS.get(stock or "") or env.unwrapped
    names = getattr(source, f"{role}_names", None)
    if names is None or len(names) != count:
        return tuple(f"{prefix}{index}" for index in range(count))
    return variable_names([str(name) for name in names], count)


def open_task(name: str, arguments: Mapping[str, Any], horizon: int | None, factory: EnvFactory | None = None) -> Task:
    """`name` is a `canonical_name`. A `factory` from Python takes its place."""
    if name == user_code.UNNAMED and factory is None:
        raise UserError("this env was made by Python code that has no name; name it with --env, or pass env=")
    if "max_episode_steps" in arguments:
        raise UserError("set the time limit with --max-episode-steps, not with --env-args")
    spec, stock = None if factory else _registered_spec(name), None
    try:
        if spec is None:
            creator = factory or user_code.find_factory(name)
            make = functools.partial(_make_with, factory or functools.partial(user_code.call_factory, name), arguments)
        else:
            entry_point: Any = spec.entry_point
            creator = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
            make = functools.partial(_make_registered, spec, arguments, horizon)
            if str(entry_point).startswith("gymnasium.envs.") and not spec.additional_wrappers:
                stock = entry_point
        if arguments:
            _check_arguments(creator, arguments)
        env = make()
    except gym.error.DependencyNotInstalled as error:
        raise (missing_extra(name, "box2d") if "Box2D" in str(error) else UserError(f"{name}: {error}")) from None
    except (TypeError, ValueError, OSError, AssertionError, ImportError, gym.error.Error) as error:
        if isinstance(error, UserError) or not (arguments or isinstance(error, ImportError)):
            raise
        raise UserError(f"cannot make {name}: {str(error).partition(' was raised from')[0]}") from None
    if not isinstance(env, gym.Env):
        raise UserError(f"{name} gave a {type(env).__name__}, not a Gymnasium env")

    observations, actions = (
        describe_space(env.observation_space, "observation"),
        describe_space(env.action_space, "action"),
    )
    inputs, outputs = build_space(observations).inputs, build_space(actions).outputs
    if not inputs or not outputs:
        raise UserError(f"{name} has an empty {'action' if inputs else 'observation'} space")
    names = _names(env, stock, "observation", inputs, "x"), _names(env, stock, "action", outputs, "action")
    horizon = horizon or _declared_horizon(env)
    return Task(TaskInfo(name, observations, actions, *names, horizon, dict(arguments)), env, make, stock)
