"""Kozax's first population on Pendulum, with no selection or variation.

Run it as `kozax_rollouts.py CORES`.
"""

import json
import os
import sys
import timeit
from collections.abc import Callable
from typing import Any

os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={sys.argv[1]}"

import gymnax
import jax
import jax.numpy as jnp
from kozax.fitness_functions.base_fitness_function import BaseFitnessFunction
from kozax.genetic_programming import GeneticProgramming

MEMBERS = 256
EPISODES = 16
STEPS = 200
REPEATS = 4
env, rules = gymnax.make("Pendulum-v1")


class Swing(BaseFitnessFunction):
    def __call__(
        self, trees: jax.Array, keys: jax.Array, interpret: Callable[..., jax.Array]
    ) -> jax.Array:
        def advance(observation: jax.Array, state: Any) -> tuple[Any, ...]:
            return env.step_env(keys[0], state, interpret(trees, observation), rules)[:3]

        def step(worlds: tuple[Any, ...], _: None) -> tuple[tuple[Any, ...], jax.Array]:
            observations, states, rewards = jax.vmap(advance)(*worlds)
            return (observations, states), rewards

        starts = jax.vmap(lambda key: env.reset_env(key, rules))(keys)
        return -jax.lax.scan(step, starts, length=STEPS)[1].sum(0).mean()


functions = {
    "+": jnp.add,
    "-": jnp.subtract,
    "*": jnp.multiply,
    "/": jnp.divide,
    "sin": jnp.sin,
    "cos": jnp.cos,
}
table = [
    {"string": name, "fn": fn, "arity": 1 if name.isalpha() else 2, "prob": 0.1}
    for name, fn in functions.items()
]
search = GeneticProgramming(1000, MEMBERS, Swing(), table, [["x0", "x1", "x2"]], max_nodes=31)
members = search.initialize_population(jax.random.PRNGKey(0))[0]
seeds = jax.random.split(jax.random.PRNGKey(1), EPISODES)
times = timeit.repeat(
    lambda: search.jit_eval(members, seeds).block_until_ready(), number=1, repeat=1 + REPEATS
)
print(json.dumps({"rate": REPEATS * MEMBERS * EPISODES * STEPS / sum(times[1:])}))
