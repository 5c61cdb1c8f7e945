"""Warns of each setting that the user gave and that will have no effect."""

from neuroevo.settings.config import Config
from neuroevo.settings.fields import canonical_key, fields_of, flag
from neuroevo.settings.layers import RUN_FIELDS, Layer
from neuroevo.settings.registry import ALGORITHMS
from neuroevo.system.console import warn

# These are read before the algorithm is known.
_BEFORE_TABLES = {"env", "algo", "preset"}
# An algorithm's table may well have its own of these.
_USUAL_IN_TABLES = {
    *("policy", "hidden", "activation", "memory", "normalize"),
    *("inputs", "training_horizon", "restart_gain", "eval_every", "eval_episodes", "generations"),
}


def warn_of_idle_settings(config: Config, given: Layer, file: Layer | None = None) -> None:
    """What `file` sets above its tables may be meant for another algorithm that it has one for."""
    file = file or {}
    values = config.flat()
    fields = {**RUN_FIELDS, **fields_of(type(config.algorithm))}
    # What differs by island has no one value, so any of its values may hold.
    turns = max(
        (len(each) for each in config.island_settings.values() if isinstance(each, list)), default=1
    )
    islands = [values | config.of_island(index).algorithm.values() for index in range(turns)]
    others = [values | file[algo] for algo in ALGORITHMS.keys() & file.keys() - {config.algo}]
    for name in [*given, *map(canonical_key, config.island_settings)]:
        conditions = fields[name].option.when if name in fields else ()
        uses = islands + others if name in file else islands
        unmet = [each for each in conditions if not any(map(each.holds, uses))]
        if unmet:
            warn(f"{flag(name)} has no effect {unmet[0].otherwise}")


def warn_of_idle_tables(algo: str, file: Layer) -> None:
    """In TOML a line below a table's heading belongs to that table, whatever was meant."""
    for table in ALGORITHMS.keys() & file.keys():
        names = file[table].keys() & RUN_FIELDS.keys()
        idle = names & _BEFORE_TABLES if table == algo else names - _USUAL_IN_TABLES
        idle -= {*file, *file.get(algo, {})} - _BEFORE_TABLES  # the file has one for this run too
        if idle:
            warn(
                f"the config's {', '.join(sorted(idle))} has no effect on this run, since it is in "
                f"the table [{table}]; a setting for every algorithm goes above the first table"
            )
