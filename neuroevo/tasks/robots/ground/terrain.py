"""Generates rough ground: square tiles of bumps, slopes, steps and stairs on one height field.

Episodes start at random places and headings. Along y the ground grows from flat to its full
roughness, so an episode's difficulty is where it starts.
"""

import math
from collections.abc import Sequence

import mujoco
import numpy as np

# Lengths are in m for hips this high, and scale with them.
HIP_HEIGHT = 0.29
BUMP_HEIGHT = 0.12  # from the lowest to the highest
BUMP_WIDTH = 0.4
SLOPE = math.radians(15)
STEP_HEIGHT = 0.06
TREAD = 0.3  # of a stair; a step is twice as wide
SPACING = 0.05  # of the height field's points, and so the depth of a riser
TILE_POINTS = 72
START_TILES = 3  # along each side of the square in which full episodes start
EASING_TILES = 6  # rows of tiles over which the roughness grows
MOST_REACH_TILES = 9  # on each side of that square

_TILE = TILE_POINTS * SPACING
_NAME = "neuroevo/terrain"


def _tile(kind: str, sign: int, random: np.random.Generator) -> np.ndarray:
    """Returns a tile's heights. Slopes and stairs are a pyramid, or with a `sign` of -1 a pit."""
    along = np.arange(TILE_POINTS) * SPACING
    inward = np.minimum(along, _TILE - along)
    from_rim = np.minimum.outer(inward, inward).clip(max=_TILE / 2 - TREAD)
    if kind == "slopes":
        return sign * math.tan(SLOPE) * from_rim
    if kind == "stairs":
        return sign * STEP_HEIGHT * np.floor(from_rim / TREAD + 1e-6)
    if kind == "steps":
        blocks = (along / (2 * TREAD) + 1e-6).astype(int)
        levels = random.integers(2, size=(blocks[-1] + 1,) * 2) - 0.5
        return STEP_HEIGHT * levels[np.ix_(blocks, blocks)]
    knots = np.arange(0, _TILE + BUMP_WIDTH / 2, BUMP_WIDTH)
    weights = np.cos(np.pi / 2 * ((along[:, None] - knots) / BUMP_WIDTH).clip(-1, 1)) ** 2
    levels = np.pad(random.uniform(-0.5, 0.5, (len(knots) - 2,) * 2), 1)
    return BUMP_HEIGHT * weights @ (levels / np.ptp(levels)) @ weights.T


class Terrain:
    """Ground of these `kinds`, on which a robot can walk `reach` m from any start."""

    def __init__(
        self, kinds: Sequence[str], hip_height: float, roughness: float, reach: float
    ) -> None:
        self.kinds = kinds
        self.scale = hip_height / HIP_HEIGHT
        self.roughness = roughness
        self.tile = _TILE * self.scale
        self.margin = min(math.ceil(reach / self.tile), MOST_REACH_TILES)  # tiles
        self.columns = START_TILES + 2 * self.margin
        self.rows = EASING_TILES + self.columns

    def _heights(self) -> np.ndarray:
        random = np.random.default_rng(0)

        def tile(row: int, column: int) -> np.ndarray:
            kind = self.kinds[(2 * row + column) % len(self.kinds)]
            sign = 1 - 2 * ((row + column // len(self.kinds)) % 2)
            return _tile(kind, sign, random) * min(row / EASING_TILES, 1)

        tiles = [[tile(row, column) for column in range(self.columns)] for row in range(self.rows)]
        return np.pad(np.block(tiles), (0, 1)) * self.scale * self.roughness

    def replace_floor(self, spec: mujoco.MjSpec, floor: mujoco.MjsGeom) -> None:
        """Turns the floor into this ground, so that it keeps its friction and its pairs."""
        heights = self._heights()
        half_sizes = [self.columns * self.tile / 2, self.rows * self.tile / 2]
        spec.add_hfield(
            name=_NAME,
            size=[*half_sizes, np.ptp(heights), self.scale],
            nrow=len(heights),
            ncol=heights.shape[1],
            userdata=heights.ravel(),
        )
        floor.type = mujoco.mjtGeom.mjGEOM_HFIELD
        floor.hfieldname = _NAME
        floor.pos = [0, -EASING_TILES * self.tile / 2, heights.min()]

    def place(self, random: np.random.Generator, difficulty: float | None) -> np.ndarray:
        """Draws a start's x and y. With no `difficulty`, all that it can reach is fully rough."""
        x, y = random.uniform(-0.5, 0.5, 2) * START_TILES
        if difficulty is None:
            return np.array([x, y]) * self.tile
        if random.random() < 0.2:  # so that easier ground is not forgotten
            difficulty *= random.random()
        row = 1 + difficulty * (EASING_TILES + 1) + random.uniform(-0.5, 0.5)
        if difficulty == 1:
            row += random.uniform(0, self.margin + START_TILES)
        x *= 1 + self.margin / START_TILES
        return np.array([x, row - EASING_TILES - self.columns / 2]) * self.tile
