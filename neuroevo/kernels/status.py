"""The numbers that the host and the kernels share. cuda/core/platform.h has the first two sets."""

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


class Event(enum.IntEnum):
    """What a world did in one row of a segment. cuda/rollout/segment.h has the same."""

    IDLED = 0
    STEPPED = 1
    TERMINATED = 2
    BROKE = 3


class Total(enum.IntEnum):
    """The first columns of a row of totals, for a member or many. scores.h has the same."""

    HIGHEST = 0  # mean return
    NEGATED_LOWEST = 1
    PAID = 2  # 1 if any survival bonus was paid
    STEPS = 3
    WORKED = 4  # how many members had no failed episode
    WORKED_STEPS = 5
    RETURNS = 6  # the sum of those members' mean returns
    SQUARES = 7  # and of their squares
