"""Builds a Config from its layers: the defaults, the task's preset, a config file, then flags."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from neuroevo.errors import UserError
from neuroevo.settings.config import Config
from neuroevo.settings.fields import canonical_key, fields_of, flag
from neuroevo.settings.groups import (
    PolicySettings,
    SimulatorSettings,
    StopRules,
    TaskSettings,
)
from neuroevo.settings.idle import warn_of_idle_settings, warn_of_idle_tables
from neuroevo.settings.layers import RUN_FIELDS, Layer, algorithm_fields, read_layer
from neuroevo.settings.presets import (
    has_preset,
    read_kind,
    read_preset,
    read_variant,
    widened_for_gpu,
)
from neuroevo.settings.registry import (
    ALGORITHMS,
    CONTROLLERS,
    algorithm_row,
    can_evolve,
    controller_row,
)
from neuroevo.system.console import printable, say, warn
from neuroevo.system.user_code import UNNAMED, short_name

SettingsOf = Callable[[str, int | None], Layer]

STOP_RULES = tuple(fields_of(StopRules))
HIDDEN_LAYER_SETTINGS = ("hidden", "activation")
TABLES = ("env_args", "algo_args")  # a layer adds to these, and does not replace them
EVOLUTION_SETTINGS = ("population", "sigma", "episodes", "survival_scale", "algo_args")
DEFAULT_STOP = {"generations": 300}


def _evolves_trees(algo: str) -> bool:
    return algorithm_row(algo).genome == "trees"


def _is_trees(policy: str) -> bool:
    return controller_row(policy).genome == "trees"


def _asks_for_evolution(layer: Layer) -> bool:
    """Whether the layer has a network, or a setting, that OpenAI-ES can take and PPO cannot."""
    own = fields_of(ALGORITHMS["openes"].settings).keys() - fields_of(ALGORITHMS["ppo"].settings)
    policy = layer.get("policy", "mlp")
    return bool(layer.keys() & own) or not (policy in ("linear", "mlp") or _is_trees(policy))


def _choose_algorithm(layers: list[Layer]) -> str:
    """The algorithm of the highest layer that names or implies one.

    A tree policy implies GP. Any other policy implies the last network algorithm named, or else
    the default. A preset's PPO gives way to OpenAI-ES for settings that ask for evolution.
    """
    algo = Config.algo
    last_network_algo = Config.algo
    is_named = any("algo" in layer for layer in layers[1:])
    for layer in layers:
        if "algo" in layer:
            algo = layer["algo"]
        elif layers[0].get("algo") == algo == "ppo" and not is_named and _asks_for_evolution(layer):
            algo = "openes"
        elif "policy" in layer and not _is_trees(layer["policy"]):
            algo = last_network_algo
        elif "policy" in layer and not can_evolve(algo, layer["policy"]):
            algo = "gp"

        if not _evolves_trees(algo):
            last_network_algo = algo
    return algo


def _overlaid(below: Layer, layer: Layer) -> Layer:
    """Settings of hidden layers on top of a linear policy ask for an MLP."""
    if any(map(layer.get, HIDDEN_LAYER_SETTINGS)) and below.get("policy") == "linear":
        below = below | {"policy": "mlp"}
    tables = {name: below[name] | layer[name] for name in TABLES if name in below and name in layer}
    return below | layer | tables


def _for_algorithm(layer: Layer, algo: str) -> Layer:
    """The layer with this algorithm's table laid over it.

    A built-in algorithm takes its own settings from --algo-args too, as a user's class would.
    """
    layer = _overlaid(layer, layer.get(algo, {}))
    if algo not in ALGORITHMS or "algo_args" not in layer:
        return layer
    own = fields_of(ALGORITHMS[algo].settings)
    arguments = layer.pop("algo_args")
    taken = {key: value for key, value in arguments.items() if canonical_key(key) in own}
    if len(taken) < len(arguments):
        unused = " ".join(key for key in arguments if key not in taken)
        warn(f"--algo {algo} has no use for --algo-args {unused}")
    return layer | read_layer(taken, algo)


def without_stop_rules(layer: Layer) -> Layer:
    return {name: value for name, value in layer.items() if name not in STOP_RULES}


def _merged(algo: str, preset: Layer, file: Layer, flags: Layer) -> Layer:
    """A lower layer's policy gives way if a higher layer chose an algorithm that cannot use it."""
    values: Layer = {"policy": "tree" if _evolves_trees(algo) else Config.policy}
    flags_choose = "algo" in flags or "policy" in flags
    for layer, gives_way in ((preset, True), (file, flags_choose), (flags, False)):
        inherited = values["policy"]
        values = _overlaid(values, layer)
        if gives_way and not can_evolve(algo, values["policy"]):
            values["policy"] = inherited
    return values


def _warn_of_unused(algo: str, file: Layer, flags: Layer) -> None:
    given = flags | file if file.get("algo", algo) == algo else flags
    own = fields_of(algorithm_row(algo).settings)
    others = algorithm_fields().keys() - own.keys() - RUN_FIELDS.keys()
    unused = [flag(name) for name in given if name in others]
    if unused:
        advice = "" if algo in ALGORITHMS else "; give its arguments with --algo-args KEY=VALUE"
        warn(f"--algo {short_name(algo)} has no use for {', '.join(unused)}{advice}")


def _built(algo: str, preset: Layer, file: Layer, flags: Layer) -> Config:
    values = _merged(algo, preset, file, flags)
    values["algo"] = algo
    if values["policy"] not in CONTROLLERS and "normalize" not in file | flags:
        values["normalize"] = False  # a user's module was made for raw observations
    if values.get("race_every"):
        values.setdefault("migration_every", 0)  # or every racer would end with the leader's gait
    if not values.keys() & STOP_RULES:
        values |= DEFAULT_STOP

    settings = algorithm_row(algo).settings
    algorithm = settings(**{name: values[name] for name in values.keys() & fields_of(settings)})
    return Config(
        **{name: values[name] for name in values.keys() & RUN_FIELDS}, algorithm=algorithm
    )


def combine(preset: Layer, file: Layer, flags: Layer) -> Config:
    algo = _choose_algorithm([preset, file, flags])
    preset = _for_algorithm(preset, algo)
    file = _for_algorithm(file, algo)
    flags = _for_algorithm(flags, algo)
    if (file | flags).keys() & STOP_RULES:
        preset = without_stop_rules(preset)
    if any("xml_file" in layer.get("env_args", ()) for layer in (file, flags)):
        preset.pop("inputs", None)  # another model's observations have other names
    _warn_of_unused(algo, file, flags)

    fitted = algorithm_row(algo).settings.fitted_preset(preset, file | flags)
    config = _built(algo, fitted, file, flags)
    changed = [flag(name) for name in preset if fitted.get(name) != preset[name]]
    if changed:
        say(f"your settings do not fit the preset, so this changes its {', '.join(changed)}")
    return config


def _without_another_tasks_limit(file: Layer, flags: Layer) -> Layer:
    """Drops the config's episode length if the flags name another task than the config does."""
    envs = {short_name(layer["env"]).lower() for layer in (file, flags) if layer.get("env")}
    if len(envs) < 2 or "max_episode_steps" not in file:
        return file
    if "max_episode_steps" not in flags:
        say(
            f"the config's limit of {file['max_episode_steps']} steps is for {file['env']}, so "
            "this task keeps its own; --max-episode-steps sets another"
        )
    return {name: value for name, value in file.items() if name != "max_episode_steps"}


def _without_another_algorithms_trial(file: Layer, flags: Layer) -> Layer:
    """Drops the --try-ppo that a saved run had by default, if the flags name another algorithm."""
    if file.get("try_ppo") != "auto" or flags.get("algo", file.get("algo")) == file.get("algo"):
        return file
    return {name: value for name, value in file.items() if name != "try_ppo"}


def _general_preset_for(given: Layer, general: Layer) -> Layer:
    """A setting that only PGPE has asks for PGPE, and one of any evolution keeps PPO out."""
    algo = general["algo"]
    names = {*given, *map(canonical_key, given.get("island_settings", ()))}
    only_pgpe = fields_of(ALGORITHMS["pgpe"].settings).keys() - fields_of(ALGORITHMS[algo].settings)
    if names & {"pgpe", *only_pgpe}:
        general = general | {"algo": "pgpe"}
    if not names & {"algo", algo, *EVOLUTION_SETTINGS}:
        general = general | {algo: general[algo] | {"try_ppo": "auto"}}
    if given.get("policy") == "recurrent":  # whose memory relu would not bound
        general = general | {algo: general[algo] | {"activation": "tanh"}}
    return general


def _with_run_defaults(preset: Layer, algo: str) -> Layer:
    """Drops what a preset has tuned for evolution, if this algorithm has defaults of its own."""
    defaults = dict(algorithm_row(algo).settings.RUN_DEFAULTS)
    if not defaults:
        return preset
    table = preset.get(algo, {})
    if table.keys() & STOP_RULES:
        defaults = without_stop_rules(defaults)
    of_task = {name: preset[name] for name in preset.keys() & {"algo", *fields_of(TaskSettings)}}
    return of_task | defaults | {algo: table}


def _preset(file: Layer, flags: Layer) -> Layer:
    """A long preset's table goes over its algorithm's usual preset, and has its own stop rules."""
    given = file | flags
    env = given.get("env", "")
    name = given.get("preset", Config.preset)
    preset = read_preset(env, name)
    if not has_preset(env, name):
        preset = _general_preset_for(given, preset)
    else:
        kind = read_kind(env, file.get("env_args", {}) | flags.get("env_args", {}))
        preset |= {algo: preset[algo] | table for algo, table in kind.items()}
    variant = read_variant(env, name) if name == "long" else {}
    algo = _choose_algorithm([preset, variant, file, flags])
    preset = _with_run_defaults(preset, algo)
    if name != "long":
        return preset
    if algo not in variant:
        tuned = [each for each in ALGORITHMS if each in variant]
        only = f" (only for {' and '.join(tuned)})" if tuned else ""
        warn(
            f"--preset {name} has no settings for {short_name(algo)} on {short_name(env)}{only}, "
            "so this keeps the usual preset"
        )
        return preset
    below = without_stop_rules(_for_algorithm(preset, algo))
    return below | {"algo": algo, algo: variant[algo]}


def _with_controller_of(init: str, own: Layer, file: Layer, flags: Layer) -> Layer:
    """`own` has the settings of the policy `init`, whose file may not choose what is called."""
    if own["policy"] not in (*CONTROLLERS, UNNAMED) and "policy" not in file | flags:
        raise UserError(
            printable(
                f"{init} holds the weights of a torch module, and --init calls no code that a "
                f"file names; add --policy {own['policy']} if that is yours"
            )
        )
    return own | file


def _chosen_in(file: Layer, config: Config, preset: Layer) -> Layer:
    """A run's config.toml has every setting, so only those count that differ from the usual."""
    fields = {**RUN_FIELDS, **fields_of(type(config.algorithm))}
    usual = {name: field.default for name, field in fields.items()}
    usual |= preset | preset.get(config.algo, {})
    own = file | file.get(config.algo, {})
    if str(config.wandb_name).endswith(f"-seed{config.seed}"):  # a sweep's, whatever its loggers
        usual |= {"wandb_name": config.wandb_name, "wandb_group": config.wandb_group}
    return {name: value for name, value in own.items() if value != usual.get(name)}


def _chosen_for_gpu(config: Config, preset: Layer, file: Layer, flags: Layer) -> set[str]:
    """Returns the settings that --preset gpu must leave as they are."""
    own = file | file.get(config.algo, {})
    if own.get("preset", "gpu") != "gpu":  # as in a saved run's config, which names every setting
        own = _chosen_in(file, config, preset)
    tables = [layer.get("algo_args", {}) for layer in (own, flags)] + [config.island_settings]
    return {*own, *flags, *(canonical_key(key) for table in tables for key in table)}


def chosen_algorithm(flags: Layer, file: Layer) -> str:
    """That of a new run with these layers."""
    return _choose_algorithm([_preset(file, flags), file, flags])


def new_config(flags: Layer, file: Layer, settings_of: SettingsOf) -> Config:
    """The settings of a new run. The layers' `env` must be the task's exact name.

    `settings_of(init, entry)` gives the settings that make the starting policy's controller.
    """
    file = _without_another_algorithms_trial(_without_another_tasks_limit(file, flags), flags)
    given = file | flags
    if given.get("init"):
        file = _with_controller_of(
            given["init"], settings_of(given["init"], given.get("entry")), file, flags
        )
    preset = _preset(file, flags)
    config = combine(preset, file, flags)
    chosen = given | file.get(config.algo, {})
    tuned = preset | preset.get(config.algo, {})
    if "eval_every" not in chosen and "eval_early" not in chosen | tuned:
        config = replace(config, eval_early=True)
    if config.preset == "gpu":
        config = widened_for_gpu(config, _chosen_for_gpu(config, preset, file, flags))
    warn_of_idle_tables(config.algo, file)
    warn_of_idle_settings(config, _chosen_in(file, config, preset) | flags, file)
    return config


def evaluator_config(env: str, keywords: Mapping[str, Any], settings_of: SettingsOf) -> Config:
    """As for a run that is given only these settings of its task, policy and simulator."""
    flags = read_layer(keywords)
    known = [*fields_of(TaskSettings), *fields_of(PolicySettings), *fields_of(SimulatorSettings)]
    others = flags.keys() - known
    if others:
        raise UserError(
            f"{min(others)} is a setting of training, and an Evaluator has no use for it; "
            f"it takes {', '.join(known)}"
        )
    return new_config(flags | {"env": env}, {}, settings_of)
