"""Brax's and MuJoCo Playground's own envs, without the wrappers that reset worlds by themselves."""

import sys
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from neuroevo.errors import UserError, missing_extra, unknown
from neuroevo.tasks.jax_setup import import_jax
from neuroevo.tasks.measures import SURVIVAL_BONUS, Measures
from neuroevo.tasks.task import POSE_FIELDS, quiet_mujoco

_BONUS_METRICS = ("reward_survive", "reward_healthy", "reward_alive")
# Brax's swimmer and two of Playground's manipulation tasks.
_OLD_CLIP_USERS = ("brax.fluid", "leap_hand.reorient", "franka_emika_panda_robotiq.push_cube")


class JaxStep(NamedTuple):
    """One world after a step."""

    state: Any
    observation: Any
    reward: Any
    terminated: Any
    measures: Measures


def _for_the_policy(observation: Any) -> Any:
    """Flattens an observation. Of a dict it takes "state": the rest is privileged or pixels."""
    return (observation["state"] if isinstance(observation, Mapping) else observation).ravel()


class JaxEnv:
    """An env of Brax or Playground. An action lasts for `action_repeat` of its steps."""

    def __init__(self, name: str, env: Any, max_episode_steps: int, action_repeat: int = 1) -> None:
        self.jax = import_jax(name)
        self.name = name
        self.is_brax = name.startswith("brax/")
        self.env = env
        self.max_episode_steps = max_episode_steps
        self.action_repeat = action_repeat
        _, observation = self.jax.eval_shape(self.start, np.zeros(2, np.uint32))
        self.observation_space = spaces.Box(-np.inf, np.inf, observation.shape)
        self.action_space = spaces.Box(-1, 1, (env.action_size,))

    def start(self, key: Any) -> tuple[Any, Any]:
        """Returns one world's initial state and observation."""
        state = self.env.reset(key)
        return state, _for_the_policy(state.obs)

    def step(self, state: Any, action: Any) -> JaxStep:
        reward = self.jax.numpy.float32(0)
        bonus = self.jax.numpy.float32(0)
        for _ in range(self.action_repeat):
            state = self.env.step(state, action)
            reward += state.reward
            bonus += sum(state.metrics[name] for name in _BONUS_METRICS if name in state.metrics)
        observation = _for_the_policy(state.obs)
        return JaxStep(state, observation, reward, state.done, {SURVIVAL_BONUS: bonus})

    @property
    def dt(self) -> float:
        """Seconds per action."""
        return self.env.dt * self.action_repeat

    @property
    def mj_model(self) -> Any:
        """The MuJoCo model to draw it with, or None if it has none."""
        if self.is_brax:
            return self.env.sys.mj_model if hasattr(self.env, "sys") else None
        return self.env.mj_model

    def first_pose(self, states: Any) -> dict[str, Any]:
        """Returns the fields of MjData that place the first of a batch of worlds."""
        if self.is_brax:
            return {"qpos": states.pipeline_state.q[0]}
        return {name: getattr(states.data, name)[0] for name in POSE_FIELDS}


def _lookup(name: str, known: Any) -> str:
    family, _, short = name.partition("/")
    by_lower = {candidate.lower(): candidate for candidate in known}
    if short.lower() not in by_lower:
        raise unknown("task", name, [f"{family}/{candidate}" for candidate in known])
    return by_lower[short.lower()]


class _OlderNumpy:
    """jax.numpy with the keywords of `clip` that JAX has dropped."""

    def __getattr__(self, name: str) -> Any:
        return getattr(import_jax("Brax").numpy, name)

    def clip(self, array: Any, a_min: Any = None, a_max: Any = None, **limits: Any) -> Any:
        return import_jax("Brax").numpy.clip(array, **{"min": a_min, "max": a_max} | limits)


def _mend_clips() -> None:
    """Puts _OlderNumpy in the modules that still call `clip` with a_min and a_max."""
    for name, module in list(sys.modules.items()):
        if name.endswith(_OLD_CLIP_USERS):
            vars(module)["jp"] = _OlderNumpy()


def open_brax(name: str, arguments: Mapping[str, Any]) -> JaxEnv:
    import_jax(name)
    import mujoco

    # MuJoCo 4.1 removed it, and Brax checks that all geoms have the same.
    if not hasattr(mujoco.MjModel, "geom_solmix"):
        mujoco.MjModel.geom_solmix = property(lambda model: np.ones(model.ngeom))
    try:
        from brax import envs
    except ImportError:
        raise missing_extra(name, "jax") from None
    _mend_clips()
    quiet_mujoco()
    with warnings.catch_warnings():
        # That its pipelines are no longer maintained.
        warnings.filterwarnings("ignore", "Brax System")
        env = envs.get_environment(_lookup(name, envs._envs), **arguments)
        return JaxEnv(name, env, max_episode_steps=1000)


def open_playground(name: str, arguments: Mapping[str, Any]) -> JaxEnv:
    import_jax(name)
    try:
        from mujoco_playground import dm_control_suite, registry
        from mujoco_playground._src.mjx_env import MENAGERIE_PATH
    except ImportError:
        raise missing_extra(name, "jax") from None
    _mend_clips()
    quiet_mujoco()
    short = _lookup(name, registry.ALL_ENVS)
    if short not in dm_control_suite.ALL_ENVS and not MENAGERIE_PATH.exists():
        raise UserError(
            f"{name} needs MuJoCo Menagerie's assets in {MENAGERIE_PATH}; "
            "Playground fetches them with: "
            f"python -c \"from mujoco_playground import registry; registry.load('{short}')\""
        )
    config = registry.get_default_config(short)
    for key in arguments:
        if key.partition(".")[0] not in config:
            raise unknown("env argument", key, config.keys())
    # Playground's default, Warp inside JAX, is 20 times slower on a CPU.
    env = registry.load(short, config, {"impl": "jax", **arguments})
    steps = config.episode_length // config.action_repeat
    try:
        return JaxEnv(name, env, steps, config.action_repeat)
    except OverflowError:
        if arguments.get("impl") != "warp":
            raise
        # MJX 4.2 hands Warp a mask of the model's sensor types as a 32-bit integer.
        raise UserError(f"MJX cannot run the sensors of {name} on Warp; use impl=jax") from None
