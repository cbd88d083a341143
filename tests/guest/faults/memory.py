# SPDX-License-Identifier: GPL-2.0
"""Making the kernel's allocations fail, through its own fault injection."""

import contextlib
import os
from pathlib import Path

from . import tally

DEBUG = Path("/sys/kernel/debug")
SLAB, PAGES = "failslab", "fail_page_alloc"
KERNEL_THREAD = 0x00200000
PLENTY = 10**9


@contextlib.contextmanager
def _settings(values):
    with contextlib.ExitStack() as undo:
        for path, value in values.items():
            undo.callback(path.write_text, path.read_text())
            path.write_text(str(value))
        yield


def injection(percent, *allocators):
    """Marked tasks fail that share of their allocations, even those that may sleep."""
    values = {}
    for name in (SLAB, PAGES):
        knobs = {"verbose": 0, "task-filter": 1, "times": PLENTY, "ignore-gfp-wait": 0}
        if name == PAGES:
            knobs |= {"min-order": 0, "ignore-gfp-highmem": 1}
        knobs["probability"] = percent if name in allocators else 0
        values |= {DEBUG / name / knob: value for knob, value in knobs.items()}
    return _settings(values)


def _mark_kernel_threads(value):
    for task in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if int((task / "stat").read_text().rpartition(") ")[2].split()[6]) & KERNEL_THREAD:
                (task / "make-it-fail").write_text(value)


@contextlib.contextmanager
def starved_workers(percent):
    """New threads inherit the mark, and at 100 none can start: only rescuers are certain."""
    _mark_kernel_threads("1")
    try:
        with injection(percent, SLAB, PAGES):
            yield
            failed = [PLENTY - int((DEBUG / name / "times").read_text()) for name in (SLAB, PAGES)]
        tally(failed_slab_allocations=failed[0], failed_page_allocations=failed[1])
        assert all(failed)
    finally:
        _mark_kernel_threads("0")


@contextlib.contextmanager
def starved_submitter():
    """Fails those of this thread's allocations that may not sleep, which Python's own may."""
    waits = {DEBUG / name / "ignore-gfp-wait": 1 for name in (SLAB, PAGES)}
    with injection(100, SLAB, PAGES), _settings(waits | {Path("/proc/self/make-it-fail"): 1}):
        yield
        assert int((DEBUG / SLAB / "times").read_text()) < PLENTY


class Countdown:
    """Fails the nth allocation of each ioctl, and with `for_good`, all the slab's after it."""

    def __init__(self, mapped, nth, for_good=False):
        self.mapped, self.nth, self.for_good = mapped, nth, for_good
        self.allocations = 0

    def __enter__(self):
        self.counter = os.open("/proc/thread-self/fail-nth", os.O_RDWR)
        self.mark = os.open("/proc/self/make-it-fail", os.O_WRONLY)
        self.plain, self.mapped.ioctl = self.mapped.ioctl, self._ioctl
        return self

    def __exit__(self, *_):
        del self.mapped.ioctl
        os.close(self.counter)
        os.close(self.mark)

    def _ioctl(self, request, buffer):
        os.pwrite(self.counter, b"%d" % self.nth, 0)
        os.pwrite(self.mark, b"%d" % self.for_good, 0)
        try:
            self.plain(request, buffer)
        finally:
            os.pwrite(self.mark, b"0", 0)
            left = int(os.pread(self.counter, 32, 0))
            os.pwrite(self.counter, b"0", 0)
            self.allocations = self.nth - left
