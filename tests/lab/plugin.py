# SPDX-License-Identifier: GPL-2.0
"""The lab's side of pytest: choosing tests for a guest, time limits, and kernel reports."""

import ctypes
import json
import os
import signal
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from . import SCALE, console, guests
from .cache import TESTS
from .results import FAILED, PASSED, SKIPPED

DEFAULT_SECONDS = 300
GUEST = os.environ.get("STRONGBOX_GUEST")

_KERNEL_LOG = pytest.StashKey[int]()
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def _record(config: pytest.Config, **fields: object) -> None:
    if path := config.getoption("lab_journal"):
        with Path(path).open("a") as journal:
            journal.write(json.dumps(fields) + "\n")


def _named_guests(item: pytest.Item) -> list[str]:
    marker = item.get_closest_marker("guests")
    names = [guests.find(name) for name in marker.args] if marker else []
    if any(not guest.has_host_root for guest in names):
        raise pytest.UsageError(f"{item.nodeid}: ARM guests have no pytest; use lab.boot()")
    named = [guest.name for guest in names]
    if GUEST or item.config.getoption("lab_slow"):
        named += [guests.OLDEST[name] for name in named if name in guests.OLDEST]
    return named


def _seconds(item: pytest.Item) -> float:
    marker = item.get_closest_marker("timeout")
    seconds: float = marker.args[0] if marker else DEFAULT_SECONDS
    seconds *= SCALE
    # A host test may wait for a kernel to be built, and each of its guests has its own limit.
    return seconds * guests.find(GUEST).slowness if GUEST else seconds + 3600


def _new_kernel_log(config: pytest.Config) -> str:
    lines: list[str] = []
    while True:
        try:
            record = os.read(config.stash[_KERNEL_LOG], 8192).decode(errors="replace")
        except BrokenPipeError:
            continue
        except BlockingIOError:
            return "\n".join(lines)
        lines.append(record.partition(";")[2].partition("\n")[0])


def _blocked_tasks() -> str:
    text = ""
    for task in Path("/proc").glob("[0-9]*/task/*"):
        with suppress(OSError):
            name, _, fields = (task / "stat").read_text().rpartition(") ")
            if fields.startswith("D"):
                text += f"\nblocked: {name})\n{(task / 'stack').read_text()}"
    return text


def _reuse_freed_memory() -> None:
    """Page faults are slow in a guest, and each large buffer would take its pages anew."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--lab-journal", help="append each test's progress here, as JSON lines")
    parser.addoption("--lab-marked-only", action="store_true", help="leave out unmarked tests")
    parser.addoption("--lab-slow", action="store_true", help="include tests marked slow")


def pytest_configure(config: pytest.Config) -> None:
    if GUEST:
        _reuse_freed_memory()
        config.stash[_KERNEL_LOG] = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(config.stash[_KERNEL_LOG], 0, os.SEEK_END)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    def wanted(item: pytest.Item) -> bool:
        if item.get_closest_marker("slow") and not config.getoption("lab_slow"):
            return False
        if named := _named_guests(item):
            return not GUEST or GUEST in named
        return not config.getoption("lab_marked_only")

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


def pytest_collection_finish(session: pytest.Session) -> None:
    if session.config.getoption("collectonly"):
        for item in session.items:
            _record(session.config, file=str(item.path), guests=_named_guests(item))
    elif not GUEST and any(TESTS / "guest" in item.path.parents for item in session.items):
        pytest.exit("tests/guest runs only in a guest: use tests/lab/lab test", 4)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, None, None]:
    seconds = _seconds(item)

    def expire(*_: object) -> None:
        stacks = _blocked_tasks() if GUEST else ""
        pytest.fail(f"still running after {seconds:.0f} seconds{stacks}")

    _record(item.config, started=item.nodeid, seconds=seconds)
    if GUEST:
        Path("/dev/kmsg").write_text(f"lab: {item.nodeid[:500]}\n")
    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)
    _record(item.config, ended=item.nodeid)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report: pytest.TestReport = (yield).get_result()
    log = _new_kernel_log(item.config) if GUEST else ""
    if (complaints := console.reports(log)) and not report.failed:
        report.outcome = "failed"
        report.longrepr = f"the kernel reported: {complaints[0]}"

    if report.failed:
        if log:
            report.sections.append(("kernel log", console.excerpt(log)))
        sections = "".join(f"\n--- {title}\n{text[-8000:]}" for title, text in report.sections)
        verdict, reason = FAILED, report.longreprtext + sections
    elif isinstance(report.longrepr, tuple):
        verdict, reason = SKIPPED, report.longrepr[2].removeprefix("Skipped: ")
    elif report.skipped:
        verdict, reason = SKIPPED, f"expected to fail: {getattr(report, 'wasxfail', '')}"
    elif report.when == "call":
        verdict, reason = PASSED, ""
    else:
        return
    _record(item.config, test=item.nodeid, verdict=verdict, reason=reason)
