"""evosax's PGPE on gymnax: `evosax_pgpe.py CORES TASK [CACHE] [--members N] [--seconds S]`.

With a cache folder it trains to a return of 475.

This is tuned well past evosax's own GymnaxProblem: no resets inside an episode, no keys per step, a
first layer that XLA can fuse, members spread over the cores, and a loop that ends with the last
episode.
"""

import argparse
import json
import os
import time
from typing import Any

parser = argparse.ArgumentParser()
parser.add_argument("cores", type=int, help="or GPUs, where JAX sees any")
parser.add_argument("task")
parser.add_argument("cache", nargs="?")
parser.add_argument("--members", type=int, default=256)
parser.add_argument("--seconds", type=float, default=4)
arguments = parser.parse_args()
CORES = arguments.cores
TASK = arguments.task
CACHE = arguments.cache
os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={CORES}"

import gymnax
import jax
import jax.numpy as jnp
import optax
from evosax.algorithms import PGPE

MEMBERS = arguments.members
EPISODES = 16
HIDDEN = 16
env, rules = gymnax.make(TASK)
inputs = env.observation_space(rules).shape[0]
endless = TASK == "Pendulum-v1"
Array = jax.Array


def control(net: dict[str, Array], observation: Array) -> Array:
    hidden = net["first_bias"]
    for index in range(inputs):
        hidden += net["first"][index] * observation[index]
    outputs = jnp.tanh(hidden) @ net["last"] + net["last_bias"]
    return 2 * jnp.tanh(outputs) if endless else outputs.argmax()


def episode(net: dict[str, Array], key: Array) -> dict[str, Any]:
    observation, state = env.reset_env(key, rules)
    return {"observation": observation, "state": state, "total": 0.0, "length": 0, "going": True}


def advance(net: dict[str, Array], world: dict[str, Any]) -> dict[str, Any]:
    observation, state, reward, ended, *_ = env.step_env(
        jax.random.key(0), world["state"], control(net, world["observation"]), rules
    )
    counts = {
        "total": world["total"] + reward * world["going"],
        "length": world["length"] + world["going"],
    }
    going = world["going"] & ~ended & (counts["length"] < rules.max_steps_in_episode)
    return counts | {"observation": observation, "state": state, "going": going}


def play(nets: dict[str, Array], keys: Array) -> tuple[Array, Array]:
    """Each member's mean return and live steps."""
    worlds = jax.vmap(lambda net: jax.vmap(episode, (None, 0))(net, keys))(nets)
    worlds = jax.tree.map(lambda array: array.astype(array.dtype), worlds)
    step = jax.vmap(jax.vmap(advance, (None, 0)))
    if endless:
        worlds = jax.lax.fori_loop(
            0, rules.max_steps_in_episode, lambda _, each: step(nets, each), worlds
        )
    else:
        worlds = jax.lax.while_loop(
            lambda each: each["going"].any(), lambda each: step(nets, each), worlds
        )
    return worlds["total"].mean(1), worlds["length"].sum(1)


def main() -> None:
    if CACHE:
        jax.config.update("jax_compilation_cache_dir", CACHE)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    first = jax.random.normal(jax.random.key(1), (inputs, HIDDEN)) / inputs**0.5
    start = {
        "first": first,
        "first_bias": jnp.zeros(HIDDEN),
        "last": jnp.zeros((HIDDEN, env.num_actions)),
        "last_bias": jnp.zeros(env.num_actions),
    }
    search = PGPE(MEMBERS, start, optimizer=optax.adam(0.1))
    settings = search.default_params.replace(std_init=0.3)
    mesh = jax.sharding.Mesh(jax.devices()[:CORES], ("cores",))
    split = jax.P("cores")
    whole = jax.P()
    play_on_all = jax.shard_map(
        play, mesh=mesh, in_specs=(split, whole), out_specs=split, check_vma=False
    )

    def generation(state: Any, number: int) -> tuple[Any, Array, Array]:
        key = jax.random.fold_in(jax.random.key(0), number)
        keys = jax.random.split(key, 1 + EPISODES + 100)
        nets, state = search.ask(keys[0], state, settings)
        returns, steps = play_on_all(nets, keys[1 : 1 + EPISODES])
        state = search.tell(key, nets, -returns, state, settings)[0]
        center = jax.tree.map(lambda array: array[None], search.get_mean(state))
        return state, steps.sum(), play(center, keys[-100:])[0][0] if CACHE else returns.mean()

    everywhere = jax.NamedSharding(mesh, whole)
    state = jax.tree.map(
        lambda array: jnp.array(array, array.dtype), search.init(jax.random.key(2), start, settings)
    )
    run = jax.jit(generation, out_shardings=everywhere)
    state, _, score = jax.block_until_ready(run(jax.device_put(state, everywhere), 0))
    steps = 0
    number = 0
    began = time.perf_counter()

    def goes_on() -> bool:
        if CACHE:
            return score < 475 and number < 200
        return number == 0 or time.perf_counter() - began < arguments.seconds

    while goes_on():
        number += 1
        state, live, score = run(state, number)
        steps += int(live)
    print(json.dumps({"rate": steps / (time.perf_counter() - began), "return": float(score)}))


main()
