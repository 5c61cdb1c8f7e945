"""Chooses the build of tree_data.cu for some trees and a table, and how its work is shared.

pairs: a thread for each tree and row.
tiles: a warp or a core for each tree and chunk of rows, in one launch.
constant: as tiles, with the programs in a GPU's constant memory, in as many launches as they take
    to fit there.
"""

import functools
import math
from typing import NamedTuple

from neuroevo.errors import unknown
from neuroevo.kernels import nvrtc
from neuroevo.kernels.ops.programs import WARP
from neuroevo.kernels.source import defines
from neuroevo.trees.functions import ARITIES, EVERY_KIND, kernel_table

STRATEGIES = ("pairs", "tiles", "constant")
FEW_ROWS = 8
SHORT_TABLE = 128  # rows, which would leave half of a warp's long tile empty
CONSTANT_INSTRUCTIONS = 8000  # 64 KB

CPU_VECTORS = 12  # per thread; AVX2 then has four registers left for the arithmetic
CPU_TILE_MULTIPLE = 384  # the rows in a tile divide this: NEON's 48, AVX2's 96 and AVX-512's 192

GPU_CHUNK = 1024  # rows at least
GPU_CHUNKS = 256  # at most, which bounds the memory for their sums
FULL_GPU = 16_384  # warps; a large card holds a few thousand at a time
STAGING_STRIPS = 32  # of up to 1 KB each in a block's shared memory, its stacks included

# Only a population with this much to do repays a kernel of its own. All else shares one.
MANY_TREES = 64
LARGE_WORK = 2**30  # trees x capacity x rows: about half a millisecond on a GPU

# The functions of the kernels made so far for large work. Each set contains those before it.
_function_sets: list[frozenset[int]] = []


class Job(NamedTuple):
    """What a call asks for."""

    members: int
    outputs: int
    capacity: int
    rows: int
    width: int  # columns, targets included
    sums: int  # per tree, as in cuda/trees/tree_data.cu
    strategy: str
    on_gpu: bool

    @property
    def is_large(self) -> bool:
        trees = self.members * self.outputs
        return trees >= MANY_TREES and trees * self.capacity * self.rows >= LARGE_WORK


class Tiling(NamedTuple):
    """How a tree's rows are shared out among threads."""

    warps: bool  # whether a warp works on a chunk together, or each thread on its own
    lanes: int  # that each thread carries through an instruction
    vectors: bool  # whether a lane is a SIMD vector of rows, or a single row
    row_multiple: int  # tables are padded to a multiple of this

    def chunk(self, rows: int) -> int:
        """Returns the rows per task. It ignores the trees, so no loss depends on its forest."""
        if self.warps:
            return GPU_CHUNK * math.ceil(rows / (GPU_CHUNK * GPU_CHUNKS))
        return 3 * CPU_TILE_MULTIPLE if self.vectors else 1


_PAIRS = Tiling(warps=False, lanes=1, vectors=False, row_multiple=1)
_CPU_TILES = Tiling(warps=False, lanes=CPU_VECTORS, vectors=True, row_multiple=CPU_TILE_MULTIPLE)
_SHORT_GPU_TILES = Tiling(warps=True, lanes=2, vectors=False, row_multiple=2 * WARP)
_LONG_GPU_TILES = Tiling(warps=True, lanes=8, vectors=False, row_multiple=8 * WARP)


class Plan(NamedTuple):
    """The launches for a job."""

    specialization: str
    chunk: int  # rows per task
    share: int  # trees per warp, or 0 if each thread works alone
    members_per_launch: int


def choose_tiling(job: Job) -> Tiling:
    if job.strategy != "auto" and job.strategy not in STRATEGIES:
        raise unknown("strategy", job.strategy, STRATEGIES)
    if job.strategy == "pairs" or (job.strategy == "auto" and job.rows < FEW_ROWS):
        return _PAIRS
    if not job.on_gpu:
        return _CPU_TILES
    return _SHORT_GPU_TILES if job.rows <= SHORT_TABLE else _LONG_GPU_TILES


def _functions_to_compile(in_use: frozenset[int]) -> frozenset[int]:
    """Finds the first set so far that has every function in use, or else makes a wider one.

    So a function that dies out costs no compile, and each costs one at most when it first appears.
    """
    for functions in _function_sets:
        if in_use <= functions:
            return functions
    wider = in_use.union(*_function_sets)
    _function_sets.append(wider)
    return wider


@functools.cache
def _stack_depth(capacity: int, functions: frozenset[int]) -> int:
    """Returns enough slots for any tree. Small trees all get one depth, and so share a kernel."""
    if any(ARITIES[kind] == 3 for kind in functions):
        return int(2 * math.log(max(capacity + 1, 128), 3)) + 2
    # The larger operand runs first and a leaf takes no slot, so s slots take 3 * 2^s - 1 nodes.
    return ((max(capacity, 64) + 1) // 3).bit_length() - 1


def _staged_columns(width: int, stack_depth: int) -> int:
    """Counts the columns to reserve in shared memory, or 0 if `width` of them do not fit."""
    staged = 4 * math.ceil(width / 4)  # so that tables of similar widths share a kernel
    stacks = nvrtc.BLOCK // WARP * stack_depth
    return staged if staged + stacks <= STAGING_STRIPS else 0


@functools.cache
def _specialization(tiling: Tiling, functions: frozenset[int], **shapes: int) -> str:
    layout = defines(warps=tiling.warps, rows=tiling.lanes, vectors=tiling.vectors)
    return layout + defines(**shapes) + kernel_table(functions)


def plan_launches(job: Job, tiling: Tiling, in_use: frozenset[int] | None) -> Plan:
    """Plans a job. Given the kinds `in_use`, the kernel is made for them and the table's width.

    Neither changes a result.
    """
    functions = EVERY_KIND if in_use is None else _functions_to_compile(in_use)
    shapes = {"sums": job.sums}
    members_per_launch = job.members
    if job.on_gpu:
        # A shorter stack leaves a GPU's shared memory to more blocks.
        shapes["stack_depth"] = _stack_depth(job.capacity, functions)
        instructions = job.outputs * (job.capacity + 1)
        if job.strategy == "constant" and instructions <= CONSTANT_INSTRUCTIONS:
            shapes["constant_programs"] = CONSTANT_INSTRUCTIONS
            members_per_launch = min(job.members, CONSTANT_INSTRUCTIONS // instructions)

    chunk = tiling.chunk(job.rows)
    share = 0
    if tiling.warps:
        tasks = members_per_launch * job.outputs * math.ceil(job.rows / chunk)
        share = min(max(tasks // FULL_GPU, 1), WARP)
        shapes["staged"] = 0
        if in_use is not None:
            shapes["staged"] = _staged_columns(job.width, shapes["stack_depth"])
    return Plan(_specialization(tiling, functions, **shapes), chunk, share, members_per_launch)
