# SPDX-License-Identifier: GPL-2.0
"""What the emulated drives and counters have in common: a thread that serves the kernel."""

import contextlib
import enum
import threading
from collections.abc import Callable, Iterator
from typing import Any

PATIENCE = 240


class Fault(enum.Enum):
    """What becomes of a write."""

    NONE = enum.auto()
    LOST = enum.auto()  # Not made, and reported as failed.
    APPLIED = enum.auto()  # Made, yet reported as failed.


class Hardware:
    def __init__(self) -> None:
        # The fates of the next writes, and of all after those.
        self.next_faults: list[Fault] = []
        self.fault = Fault.NONE
        self.writes = 0
        # Called with each state that a power cut could leave.
        self.witness: Callable[[Any], None] = lambda state: None
        # What becomes of each reply on its way to the host. None is no answer.
        self.noise: Callable[[bytes], bytes | None] = lambda reply: reply
        self._open = threading.Event()
        self._open.set()
        self._waiting = threading.Event()
        self._errors: list[BaseException] = []

    def save(self) -> Any:
        """What would outlast a power cut now."""
        raise NotImplementedError

    def restore(self, state: Any) -> None:
        """Cuts the power, and starts again from a saved state."""
        raise NotImplementedError

    @contextlib.contextmanager
    def stalled(self) -> Iterator[Callable[[], bool]]:
        """Makes writes last until the block ends. Gives a call that waits for one to begin."""
        self._waiting.clear()
        self._open.clear()
        try:
            yield lambda: self._waiting.wait(PATIENCE)
        finally:
            self._open.set()

    def _begin_write(self) -> Fault:
        self._waiting.set()
        self._open.wait()
        self.writes += 1
        return self.next_faults.pop(0) if self.next_faults else self.fault

    def _start(self, serve: Callable[[], None], hang_up: Callable[[], None]) -> None:
        def work() -> None:
            try:
                serve()
            except BaseException as error:
                # Or the kernel would wait for ever.
                self._errors.append(error)
                hang_up()

        self._thread = threading.Thread(target=work, daemon=True)
        self._thread.start()

    def _join(self) -> None:
        self._thread.join(PATIENCE)
        assert not self._thread.is_alive()
        if self._errors:
            raise self._errors[0]


class Counters(Hardware):
    """Hardware that holds counters."""

    def place(self) -> str:
        """The full spec of a place that no earlier call gave."""
        raise NotImplementedError

    def clear(self) -> None:
        """Loses every counter."""
        raise NotImplementedError

    def denial(self, reply: bytes) -> bytes:
        """In the place of this reply, one which says that there is no counter."""
        raise NotImplementedError
