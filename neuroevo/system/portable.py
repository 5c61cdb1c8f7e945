"""Sends the user's objects to another process, by cloudpickle.

Unlike multiprocessing's spawn, that does not run the user's script again. So it works from
notebooks, and from scripts without a main guard.
"""

import contextlib
import dataclasses
import pickle
import sys
import warnings
from dataclasses import dataclass
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from neuroevo.errors import UserError
from neuroevo.system import user_code


def portable_spec(spec: EnvSpec) -> EnvSpec:
    """Returns the spec in a form that another process can use.

    That process lacks the user's __main__, so an entry point there travels as the class itself.
    """
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator: Any = load_env_creator(spec.entry_point)
        return dataclasses.replace(spec, entry_point=creator)
    return spec


def _pickled_specs() -> list[bytes]:
    """Pickles each registered env that allows it. A script may have changed Gymnasium's too."""
    specs = []
    for spec in gym.registry.values():
        with contextlib.suppress(pickle.PicklingError, TypeError, AttributeError):
            specs.append(cloudpickle.dumps(portable_spec(spec)))
    return specs


@dataclass(frozen=True)
class PortableObject:
    """An object, with what another process needs to make sense of it."""

    content: bytes
    search_path: list[str]
    files: list[str]  # the Python files and modules that the user named
    specs: list[bytes]  # Gymnasium's registry

    @classmethod
    def of(cls, value: Any) -> "PortableObject":
        specs = _pickled_specs()
        try:
            content = cloudpickle.dumps(value)
        except (pickle.PicklingError, TypeError) as error:
            raise UserError(
                f"the env's factory or the module cannot be sent to other processes: {error}"
            ) from None
        return cls(content, sys.path, user_code.imported_files, specs)

    def load(self) -> Any:
        """Takes on the sender's search path, files and envs, and returns the object.

        A file or an env that cannot be loaded is skipped. If it is needed, its use will fail.
        """
        sys.path[:] = self.search_path
        # A module that is imported later registers its envs a second time.
        warnings.filterwarnings("ignore", ".*Overriding environment")
        for file in self.files:
            with contextlib.suppress(UserError):
                user_code.import_module(file)
        for content in self.specs:
            with contextlib.suppress(ImportError, AttributeError):
                spec = pickle.loads(content)
                gym.registry[spec.id] = spec
        return pickle.loads(self.content)
