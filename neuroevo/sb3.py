"""The fused vector env, in the form that Stable-Baselines3 takes."""

import time
from typing import Any

import numpy as np

from neuroevo.errors import UserError, missing_extra
from neuroevo.evaluation.fused.vector_env import make_vec

try:
    from stable_baselines3.common.vec_env import VecEnv
except ImportError:
    raise missing_extra("neuroevo.sb3", "sb3") from None


class SB3VecEnv(VecEnv):
    """Takes the arguments of `neuroevo.make_vec`, apart from `device` and `autoreset_mode`.

    An ended episode's info has `terminal_observation` and `TimeLimit.truncated`, and `episode` as
    from a Monitor.
    """

    def __init__(self, env: Any, num_envs: int = 1, **arguments: Any) -> None:
        self.envs = make_vec(env, num_envs, device=None, autoreset_mode="SameStep", **arguments)
        self.returns = np.zeros(num_envs)
        self.lengths = np.zeros(num_envs, np.int64)
        self.began = time.monotonic()
        spaces = (self.envs.single_observation_space, self.envs.single_action_space)
        super().__init__(num_envs, *spaces)

    def reset(self) -> np.ndarray:
        options = next(filter(None, self._options), None)
        observations, _ = self.envs.reset(seed=self._seeds, options=options)
        self._reset_seeds()
        self._reset_options()
        self.returns[:] = 0
        self.lengths[:] = 0
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observations, rewards, terminated, truncated, batch_infos = self.envs.step(self.actions)
        self.returns += rewards
        self.lengths += 1
        dones = terminated | truncated
        failed = batch_infos.get("failed", np.zeros_like(dones))
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for env in np.flatnonzero(dones):
            seconds = round(time.monotonic() - self.began, 6)
            infos[env] = {
                "terminal_observation": batch_infos["final_obs"][env],
                # A simulation that broke down has no last observation to bootstrap from.
                "TimeLimit.truncated": not (terminated[env] or failed[env]),
                "episode": {"r": self.returns[env], "l": int(self.lengths[env]), "t": seconds},
            }
        self.returns[dones] = 0
        self.lengths[dones] = 0
        return observations, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self.envs.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self.envs, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise UserError(f"the fused envs have no {attr_name} to set; pass it in env_args")

    def env_method(self, method_name: str, *arguments: Any, **keywords: Any) -> list[Any]:
        raise UserError(f"the fused envs are no Python objects, so they have no {method_name}")

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        """Counts as a Monitor, whose `episode` it gives."""
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]
