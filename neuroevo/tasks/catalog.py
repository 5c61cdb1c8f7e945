"""Opens the task that a user names."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
import numpy as np

from neuroevo.controllers.spaces import build_space
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import UserError, missing_extra
from neuroevo.runs.formats.schema import OnboardHeader
from neuroevo.settings.fields import value_text
from neuroevo.system import user_code
from neuroevo.tasks.classic import CLASSIC_TASKS
from neuroevo.tasks.equations.env import EquationsEnv
from neuroevo.tasks.equations.numpy_task import NumpyTask
from neuroevo.tasks.equations.symbolic import count_operations
from neuroevo.tasks.equations.trial import refuse_side_effects
from neuroevo.tasks.gym_spaces import describe_space
from neuroevo.tasks.makers import FAMILIES, ROBOT_TASKS, EnvFactory, Maker, find_maker, try_a_step
from neuroevo.tasks.sources import env_layers, sources_of
from neuroevo.tasks.task import Task, close_env
from neuroevo.trees.text import variable_names

if TYPE_CHECKING:
    from neuroevo.tasks.mujoco.mujoco_task import MujocoTask
    from neuroevo.tasks.mujoco.mujoco_v5 import StockTask
    from neuroevo.tasks.mujoco.side_effects import SideEffect

# What an env raises when it cannot use the arguments that it was given.
_REFUSALS = (
    TypeError,
    ValueError,
    KeyError,
    OSError,
    AssertionError,
    NotImplementedError,
    ImportError,
    ArithmeticError,
    gym.error.Error,
)


class _Kind(NamedTuple):
    forms: tuple[str, ...]
    definition: "MujocoTask | None" = None
    lacks: tuple[str, ...] = ()
    side_effect: "SideEffect | None" = None
    operations: int = Task.operations


def canonical_name(env: str) -> str:
    """Spells a task's name as runs and presets do, whatever its case or the working folder."""
    if user_code.names_a_file(env):
        return user_code.absolute_reference(env)
    family, _, short = env.partition("/")
    if family.lower() in FAMILIES:
        return f"{family.lower()}/{short}"
    if env in gym.registry:
        return env
    return {name.lower(): name for name in (*gym.registry, *ROBOT_TASKS)}.get(env.lower(), env)


def name_of(env: str | EnvFactory) -> str:
    """Returns the canonical name of a task, given a name or the function that makes the env."""
    if isinstance(env, str):
        return canonical_name(env.strip())
    if not callable(env):
        raise UserError(
            "env must be a task's name or a function that makes the env, "
            f"not a {type(env).__name__}; pass a class itself, and its arguments as env_args"
        )
    return user_code.reference_to(env)


def stock_definition(env: Any, stock: str | None) -> "StockTask | None":
    """Returns the MujocoTask that matches one of Gymnasium's MuJoCo v5 envs, or else None."""
    is_mujoco_v5 = stock and stock.startswith("gymnasium.envs.mujoco.") and "_v5:" in stock
    if not stock or not is_mujoco_v5 or not env.spec:
        return None
    from neuroevo.tasks.mujoco.mujoco_v5 import BY_CLASS_NAME

    return BY_CLASS_NAME[user_code.short_name(stock)](env.unwrapped, env.spec.kwargs)


def _require_batched(name: str, env: Any) -> None:
    from neuroevo.tasks.batched import BatchedTask

    if any(each.__module__.partition(".")[0] == "gym" for each in type(env).__mro__):
        raise UserError(
            f"{name} gave an env of the old gym package; derive it from gymnasium.Env, or wrap it "
            'with shimmy, as in gymnasium.make("GymV21Environment-v0", env=env)'
        )
    if not isinstance(env, BatchedTask) or isinstance(env, gym.vector.VectorEnv):
        raise UserError(
            f"{name} gave a {type(env).__name__}, "
            "not a Gymnasium env, a batched task, a MujocoTask or a NumpyTask"
        )
    actions = env.action_space
    is_continuous = isinstance(actions, gym.spaces.Box) and actions.dtype.kind == "f"
    acts_simply = is_continuous or isinstance(actions, gym.spaces.Discrete)
    if not isinstance(env.observation_space, gym.spaces.Box) or not acts_simply:
        raise UserError(
            "a batched task observes a Box and acts in a Box of floats or Discrete; "
            f"{name} has {env.observation_space} and {actions}"
        )


def _classify(name: str, env: Any, maker: Maker) -> _Kind:
    if maker.family:
        return _Kind((maker.family,))
    if isinstance(env, gym.Env):
        definition = stock_definition(env, maker.stock)
        if definition:
            return _Kind(("gymnasium", "mujoco"), definition, definition.lacks)
        if maker.stock in CLASSIC_TASKS:
            return _Kind(("gymnasium", "numpy"))
        return _Kind(("gymnasium",))
    from neuroevo.tasks.mujoco.mujoco_task import MujocoTask

    if isinstance(env, MujocoTask):
        from neuroevo.tasks.mujoco.hooks import Hooks
        from neuroevo.tasks.mujoco.mixing import require_independent_worlds
        from neuroevo.tasks.mujoco.side_effects import find_side_effect

        env.follow_edits()
        actions = env.action_space
        if not isinstance(actions, gym.spaces.Box) or len(actions.shape) != 1:
            raise UserError(f"a MujocoTask acts in a Box with one axis; {name} has {actions}")
        side_effect = find_side_effect(env)
        require_independent_worlds(env, is_pure=side_effect is None)
        env.observation_space = gym.spaces.Box(-np.inf, np.inf, Hooks(env).observation_shape())
        return _Kind(("mujoco",), env, side_effect=side_effect)
    _require_batched(name, env)
    return _Kind(("torch",))


def _declared_horizon(env: Any) -> int | None:
    if isinstance(env, EquationsEnv) or not isinstance(env, gym.Env):
        return getattr(env, "max_episode_steps", None)
    limits = [each for each in env_layers(env) if isinstance(each, gym.wrappers.TimeLimit)]
    return min((limit._max_episode_steps for limit in limits), default=None)


def _names(given: Any, count: int, prefix: str, may_be_few: bool = False) -> tuple[str, ...]:
    """Returns `count` names. A list of the wrong length is ignored, unless it `may_be_few`."""
    names = [str(name) for name in given or ()]
    if len(names) == count or (may_be_few and 0 < len(names) < count):
        return variable_names(names + [""] * (count - len(names)), count)
    return tuple(f"{prefix}{index}" for index in range(count))


def _onboard(kind: _Kind) -> OnboardHeader | None:
    if kind.forms != ("mujoco",):
        return None
    from neuroevo.tasks.robots.onboard import onboard_header

    return onboard_header(kind.definition)


def open_task(
    name: str, arguments: Mapping[str, Any], horizon: int | None, factory: EnvFactory | None = None
) -> Task:
    """Makes and checks the task of a `canonical_name`, or of a `factory` in its place."""
    if name.startswith(user_code.UNNAMED) and factory is None:
        raise UserError(
            "this env was made by Python code that has no name; name it with --env, or pass env="
        )
    if "max_episode_steps" in arguments:
        raise UserError("set the time limit with --max-episode-steps, not with --env-args")
    with _as_user_errors(name, arguments):
        maker = find_maker(name, arguments, horizon, factory)
    with _as_user_errors(name, arguments, maker.stock):
        env = maker.make()
    try:
        if maker.stock and arguments:
            with _as_user_errors(name, arguments, maker.stock):
                try_a_step(env, arguments)
        return _build_task(name, arguments, horizon, maker, env)
    except BaseException:
        close_env(env)
        raise


@contextmanager
def _as_user_errors(
    name: str, arguments: Mapping[str, Any], stock: str | None = None
) -> Iterator[None]:
    """Blames the arguments for an env's refusal, and for anything that a `stock` env raises."""
    try:
        yield
    except UserError:
        raise
    except gym.error.DependencyNotInstalled as error:
        if "Box2D" in str(error):
            raise missing_extra(name, "box2d") from None
        raise UserError(f"{name}: {error}") from None
    except Exception as error:
        is_refusal = arguments and (stock or isinstance(error, _REFUSALS))
        if not is_refusal and not isinstance(error, ImportError):
            raise  # a fault in the env itself, which its traceback will help to find
        cause = str(error).partition(" was raised from")[0]
        given = f" with {value_text(dict(arguments)):.200}" if arguments else ""
        raise UserError(f"cannot make {name}{given}: {' '.join(cause.split())}") from None


def _make_as_env(make: Callable[[], NumpyTask], horizon: int | None) -> EquationsEnv:
    return EquationsEnv(make(), horizon)


def _build_task(
    name: str, arguments: Mapping[str, Any], horizon: int | None, maker: Maker, env: Any
) -> Task:
    made = env
    if isinstance(made, NumpyTask):
        env = EquationsEnv(made, horizon)
        maker = maker._replace(make=functools.partial(_make_as_env, maker.make, horizon))
        kind = _Kind(("gymnasium", "numpy"), operations=count_operations(env.hooks))
        refuse_side_effects(env.hooks)
    else:
        kind = _classify(name, env, maker)
    observation_space = describe_space(env.observation_space, "observation")
    action_space = describe_space(env.action_space, "action")
    inputs = build_space(observation_space).inputs
    outputs = build_space(action_space).outputs
    if not inputs or not outputs:
        raise UserError(f"{name} has an empty {'action' if inputs else 'observation'} space")

    named = (
        kind.definition or CLASSIC_TASKS.get(maker.stock or "") or getattr(env, "unwrapped", env)
    )
    observation_names = getattr(named, "observation_names", None)
    info = TaskInfo(
        env=name,
        observation_space=observation_space,
        action_space=action_space,
        observation_names=_names(observation_names, inputs, "x", kind.definition is not None),
        action_names=_names(getattr(named, "action_names", None), outputs, "action"),
        max_episode_steps=horizon or _declared_horizon(env),
        env_args=dict(arguments),
        sources=sources_of(made, arguments, maker.origin),
        onboard=_onboard(kind),
    )
    return Task(info, env, maker.make, maker.stock, **kind._asdict())
