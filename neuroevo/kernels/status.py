"""The bytes that tell a kernel what to do with a world. cuda/platform.h has the same numbers."""

import enum


class Status(enum.IntEnum):
    """Of a world that is stepped outside the rollout kernel."""

    ENDED = 0
    LIVE = 1
    FAILED = 2


class Command(enum.IntEnum):
    """For the transition kernel. False and true, as in a mask of live worlds, skip and step."""

    SKIP = 0
    STEP = 1
    OBSERVE = 2
