"""Opens the task that a user names."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from neuroevo.controllers.controller import TaskInfo
from neuroevo.controllers.spaces import build_space
from neuroevo.errors import UserError, missing_extra, unknown
from neuroevo.system import user_code
from neuroevo.system.processes import portable_spec
from neuroevo.tasks.classic import CLASSIC_TASKS
from neuroevo.tasks.gym_spaces import describe_space
from neuroevo.tasks.task import Task, quiet_mujoco
from neuroevo.trees.text import variable_names

EnvFactory = Callable[..., Any]

JAX_FAMILIES = ("brax", "playground")
MUJOCO_SIMULATORS = ("fused", "warp", "mjx", "mujoco")


def canonical_name(env: str) -> str:
    """A task's name as runs and presets spell it, whatever its case or the working folder."""
    if user_code.names_a_file(env):
        return user_code.absolute_reference(env)
    family, _, short = env.partition("/")
    if family.lower() in JAX_FAMILIES:
        return f"{family.lower()}/{short}"
    return (
        env
        if env in gym.registry
        else {name.lower(): name for name in gym.registry}.get(env.lower(), env)
    )


def _make_registered(
    spec: EnvSpec, arguments: Mapping[str, Any], horizon: int | None
) -> gym.Env[Any, Any]:
    if "mujoco" in sys.modules or "mujoco" in str(spec.entry_point):
        quiet_mujoco()
    return gym.make(spec, max_episode_steps=horizon, disable_env_checker=True, **arguments)


def _make_with(factory: EnvFactory, arguments: Mapping[str, Any]) -> Any:
    quiet_mujoco()
    return factory(**arguments)


def _registered_spec(name: str) -> EnvSpec | None:
    """None where MODULE:NAME names a factory and not an id."""
    module, _, env_id = name.rpartition(":")
    if module:
        imported = user_code.import_module(module)
        if env_id not in gym.registry and (
            user_code.names_a_file(name) or hasattr(imported, env_id)
        ):
            return None
    if name.endswith(".py"):
        raise UserError(f"name the function that makes the env, as in {name}:make_env")
    if env_id not in gym.registry:
        hint = "" if module else " (name an env of your own as MODULE:ID or FILE.py:FACTORY)"
        raise UserError(f"{unknown('task', env_id, gym.registry)}{hint}")
    return portable_spec(gym.registry[env_id])


def _check_arguments(creator: Any, arguments: Mapping[str, Any], required: bool = False) -> None:
    try:
        parameters = inspect.signature(creator).parameters
    except ValueError:  # some built-in callables have none
        return
    for key, parameter in parameters.items() if required else ():
        if (
            parameter.default is parameter.empty
            and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            and key not in arguments
        ):
            raise UserError(f"the env needs the argument {key}; give it as --env-args {key}=VALUE")
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in arguments.keys() - parameters.keys():
            raise unknown("env argument", key, parameters)
    for key, value in arguments.items():
        default = parameters[key].default if key in parameters else None
        if isinstance(value, str | list | dict) and type(default) in (bool, float):
            raise UserError(
                f"env argument {key}={value!r} is {'text' if isinstance(value, str) else 'no number'}, "
                f"and its default is {default!r}"
            )


def _declared_horizon(env: Any) -> int | None:
    if not isinstance(env, gym.Env):
        return getattr(env, "max_episode_steps", None)
    limits = []
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(limits, default=None)


def _names(source: Any, role: str, count: int, prefix: str, partial: bool) -> tuple[str, ...]:
    """A list of the wrong length is ignored, unless it may name only the leading values."""
    names = [str(name) for name in getattr(source, f"{role}_names", None) or ()]
    if len(names) != count and not (partial and 0 < len(names) < count):
        return tuple(f"{prefix}{index}" for index in range(count))
    return variable_names(names + [""] * (count - len(names)), count)


def _maker(
    name: str, arguments: Mapping[str, Any], horizon: int | None, factory: EnvFactory | None
) -> tuple[Callable[[], Any], str | None]:
    """A function that makes the env, and its entry point if it is Gymnasium's own."""
    family = name.partition("/")[0]
    if family in JAX_FAMILIES and ":" not in name and not factory:
        from neuroevo.evaluation.engines import jax_envs

        return functools.partial(getattr(jax_envs, f"open_{family}"), name, arguments), None
    spec = None if factory else _registered_spec(name)
    if spec is None:
        _check_arguments(factory or user_code.find_factory(name), arguments, required=True)
        return functools.partial(
            _make_with, factory or functools.partial(user_code.call_factory, name), arguments
        ), None
    entry_point: Any = spec.entry_point
    _check_arguments(
        load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point, arguments
    )
    stock = str(entry_point).startswith("gymnasium.envs.") and not spec.additional_wrappers
    return functools.partial(
        _make_registered, spec, arguments, horizon
    ), entry_point if stock else None


def _classify(name: str, env: Any, stock: str | None) -> tuple[tuple[str, ...], Any]:
    """The simulators that may have this env, and its MujocoTask if it has one."""
    if isinstance(env, gym.Env):
        if stock and stock.startswith("gymnasium.envs.mujoco.") and "_v5:" in stock and env.spec:
            from neuroevo.tasks.mujoco_v5 import BY_CLASS_NAME

            definition = BY_CLASS_NAME[stock.rpartition(":")[2]](env.unwrapped, env.spec.kwargs)
            return (*MUJOCO_SIMULATORS, "gymnasium"), definition
        return ("fused", "gymnasium") if stock in CLASSIC_TASKS else ("gymnasium",), None
    from neuroevo.evaluation.engines.jax_envs import JaxEnv
    from neuroevo.tasks.batched import BatchedTask
    from neuroevo.tasks.mujoco_task import MujocoTask

    if isinstance(env, MujocoTask):
        return MUJOCO_SIMULATORS, env
    if isinstance(env, JaxEnv):
        return (name.partition("/")[0],), None
    if not isinstance(env, BatchedTask) or isinstance(env, gym.vector.VectorEnv):
        raise UserError(
            f"{name} gave a {type(env).__name__}, not a Gymnasium env, a batched task or a MujocoTask"
        )
    observations, actions = env.observation_space, env.action_space
    continuous = isinstance(actions, gym.spaces.Box) and actions.dtype.kind == "f"
    if not isinstance(observations, gym.spaces.Box) or not (
        continuous or isinstance(actions, gym.spaces.Discrete)
    ):
        raise UserError(
            f"a batched task observes a Box and acts in a Box of floats or Discrete; "
            f"{name} has {observations} and {actions}"
        )
    return ("torch",), None


def open_task(
    name: str, arguments: Mapping[str, Any], horizon: int | None, factory: EnvFactory | None = None
) -> Task:
    """`name` is a `canonical_name`. A `factory` from Python takes its place."""
    if name == user_code.UNNAMED and factory is None:
        raise UserError(
            "this env was made by Python code that has no name; name it with --env, or pass env="
        )
    if "max_episode_steps" in arguments:
        raise UserError("set the time limit with --max-episode-steps, not with --env-args")
    try:
        make, stock = _maker(name, arguments, horizon, factory)
        env = make()
    except gym.error.DependencyNotInstalled as error:
        raise (
            missing_extra(name, "box2d") if "Box2D" in str(error) else UserError(f"{name}: {error}")
        ) from None
    except (
        TypeError,
        ValueError,
        KeyError,
        OSError,
        AssertionError,
        NotImplementedError,
        ImportError,
        gym.error.Error,
    ) as error:
        if isinstance(error, UserError) or not (arguments or isinstance(error, ImportError)):
            raise
        raise UserError(
            f"cannot make {name}: {str(error).partition(' was raised from')[0]}"
        ) from None

    simulators, definition = _classify(name, env, stock)
    observations, actions = (
        describe_space(env.observation_space, "observation"),
        describe_space(env.action_space, "action"),
    )
    inputs, outputs = build_space(observations).inputs, build_space(actions).outputs
    if not inputs or not outputs:
        raise UserError(f"{name} has an empty {'action' if inputs else 'observation'} space")
    named = definition or CLASSIC_TASKS.get(stock or "") or getattr(env, "unwrapped", env)
    names = (
        _names(named, "observation", inputs, "x", bool(definition)),
        _names(named, "action", outputs, "action", False),
    )
    info = TaskInfo(
        name, observations, actions, *names, horizon or _declared_horizon(env), dict(arguments)
    )
    return Task(info, env, make, stock, simulators, definition)
