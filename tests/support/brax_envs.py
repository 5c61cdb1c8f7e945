import jax.numpy as jnp
from brax import envs


class Staggered(envs.Env):
    """Ends after 3, 5 or 9 steps by seed, paying 1 per step and 10 more on the last.

    A large action breaks it.
    """

    observation_size = 1
    action_size = 1
    backend = "none"

    def reset(self, key):
        return envs.State(None, jnp.array([3.0, 5.0, 9.0])[key[1] % 3][None], 0.0, 0.0)

    def step(self, state, action):
        ended = state.obs[0] == 1
        return state.replace(
            obs=state.obs - 1,
            reward=jnp.where(action[0] > 0.9, jnp.nan, 1.0 + 10 * ended),
            done=ended * 1.0,
        )


envs.register_environment("staggered", Staggered)
