"""Assembles a kernel's source, and packs its arguments as that source declares them."""

import ctypes
import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuroevo.system.resources import data_folder

_INCLUDE = re.compile(r'^#include "([\w./]+)"$', re.MULTILINE)
_FIELD = re.compile(r"^\s*(?:const )?([\w ]+?)(\*?) (\w+);", re.MULTILINE)
_DTYPES = {
    "bool": "bool",
    "unsigned char": "uint8",
    "short": "int16",
    "int": "int32",
    "Index": "int64",
    "float": "float32",
    "double": "float64",
    "Island": "uint8",  # a table that `island_table` packed
}


def float_literal(value: float) -> str:
    """Spells the nearest float32 in C++."""
    with np.errstate(over="ignore"):
        rounded = np.float32(value)
    if not np.isfinite(rounded):
        return f"ne::from_bits({rounded.view(np.int32)})"
    text = f"{np.format_float_scientific(rounded, trim='0')}f"
    return f"({text})" if text.startswith("-") else text


def defines(**values: bool | int | float | str) -> str:
    """Writes one `#define NE_NAME value` line per keyword."""

    def spell(value: bool | int | float | str) -> str:
        if isinstance(value, float):
            return float_literal(value)
        if isinstance(value, str):
            return value
        return str(int(value))

    return "".join(f"#define NE_{name.upper()} {spell(value)}\n" for name, value in values.items())


def include(*names: str) -> str:
    return "".join(f'#include "{name}"\n' for name in names)


def address(array: Any) -> int:
    """Returns where a NumPy array's or a torch tensor's elements start."""
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr())


def inline_includes(text: str, seen: set[str] | None = None) -> str:
    """Makes one translation unit with no includes, as NVRTC and the cache key need."""
    if seen is None:
        seen = set()

    def content(match: re.Match[str]) -> str:
        name = match[1]
        if name in seen:
            return ""
        seen.add(name)
        path = data_folder("cuda") / name
        header = path.read_text(encoding="utf-8").replace("#pragma once\n", "")
        return inline_includes(header, seen)

    return _INCLUDE.sub(content, text)


@functools.cache
def _kernel_file(name: str) -> str:
    (path,) = data_folder("cuda").glob(f"*/{name}.cu")
    return f"{path.parent.name}/{path.name}"


@dataclass(frozen=True)
class Kernel:
    """The file NAME.cu in a folder of cuda/, with a specialization put before it."""

    name: str
    specialization: str = ""  # the defines and includes that fix its shapes

    @property
    def source(self) -> str:
        return inline_includes(self.specialization + include(_kernel_file(self.name)))

    @property
    def argument_names(self) -> Iterable[str]:
        return _signature(self.name)[1].keys()

    def pack(self, values: Mapping[str, Any]) -> ctypes.Structure:
        """Packs the kernel's `Arguments`. The caller keeps the arrays alive until the launch ends.

        None is a null pointer.
        """
        structure, fields = _signature(self.name)
        if values.keys() != fields.keys():
            raise TypeError(f"kernel {self.name} takes {list(fields)}, not {list(values)}")

        packed = []
        for name, dtype in fields.items():
            value = values[name]
            if dtype is None or value is None:
                packed.append(value)
            elif _is_contiguous(value) and _dtype_name(value.dtype) == dtype:
                packed.append(address(value))
            else:
                raise TypeError(f"kernel {self.name} needs {name} as contiguous {dtype}")
        return structure(*packed)


def _is_contiguous(array: Any) -> bool:
    return array.flags.c_contiguous if isinstance(array, np.ndarray) else array.is_contiguous()


@functools.cache
def _dtype_name(dtype: Any) -> str:
    """Returns the name that NumPy and torch share for an element type, such as float32."""
    return str(dtype).removeprefix("torch.")


def _declared_fields(file: str, structure: str) -> list[tuple[str, str, str]]:
    """Parses each field's type, its * if it is a pointer, and its name."""
    source = (data_folder("cuda") / file).read_text(encoding="utf-8")
    pattern = rf"^struct {structure} \{{\n(.*?)^\}};"
    return _FIELD.findall(re.findall(pattern, source, re.MULTILINE | re.DOTALL)[0])


@functools.cache
def _signature(name: str) -> tuple[type[ctypes.Structure], dict[str, str | None]]:
    """Returns the C layout of a kernel's `Arguments`, and each pointer's element type or None."""
    layout: list[tuple[str, Any]] = []
    fields: dict[str, str | None] = {}
    for c_type, pointer, field in _declared_fields(_kernel_file(name), "Arguments"):
        dtype = _DTYPES[c_type]
        if pointer:
            layout.append((field, ctypes.c_void_p))
            fields[field] = dtype
        else:
            layout.append((field, np.ctypeslib.as_ctypes_type(dtype)))
            fields[field] = None
    return type("Arguments", (ctypes.Structure,), {"_fields_": layout}), fields


@functools.cache
def _island_layout(file: str) -> np.dtype:
    fields = [(name, _DTYPES[c_type]) for c_type, _, name in _declared_fields(file, "Island")]
    return np.dtype(fields, align=True)


def island_table(file: str, **columns: Any) -> np.ndarray:
    """Packs an array of the `Island` that a file in cuda/ declares, as bytes [islands, size].

    Each column has a value for every island.
    """
    layout = _island_layout(file)
    if columns.keys() != set(layout.names or ()):
        raise TypeError(f"an Island of {file} has {layout.names}, not {list(columns)}")
    table = np.zeros((len(next(iter(columns.values()))), 1), layout)
    for name, column in columns.items():
        table[name][:, 0] = column
    return table.view(np.uint8)
