# SPDX-License-Identifier: GPL-2.0
"""How long a piece of work took, and how much CPU time its processes used."""

import ctypes
import os
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36


class Stopwatch:
    """Starts when it is made. Read it only while this process has no child to wait for."""

    def __init__(self) -> None:
        # The sandbox does not wait for its guest, whose CPU time would otherwise go to init.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._start = os.times()

    def read(self) -> str:
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        *cpu, wall = (now - then for now, then in zip(os.times(), self._start, strict=True))
        return f"{wall:4.0f} s, CPU {sum(cpu):4.0f} s"
