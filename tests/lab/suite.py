# SPDX-License-Identifier: GPL-2.0
"""What `make test` and `make test-all` run, shared out between the host's cores."""

import os
import re
import traceback
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import SCALE, guests, kunit, lint, packages, product, pytests, results
from .cache import TESTS
from .commands import CORES, LabError
from .results import FAILED, Outcome
from .stopwatch import Stopwatch

_MEMORY_GIB = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 30
# Jobs at once. Guests often idle on the module's timers, so two share each core.
_PLACES = max(1, min(2 * CORES, _MEMORY_GIB // 2))
_KUNIT_GUESTS = ("uml",)
_ALL_KUNIT_GUESTS = ("uml", "uml-portable", "uml-own", "uml-debug", "smp", "arm64", "armhf")
_QUICK_GUESTS = ("uml", "uml-debug", "debian")
# The guests that bring another way to one kind of counter.
_COUNTER_GUESTS = {"uml-mmc": "rpmb", "debian-5.10": "tpm"}
# Many boots spread the work over the cores, but each costs seconds.
_FILES_PER_BOOT = 3


@dataclass(frozen=True)
class Job:
    title: str
    run: Callable[[], list[Outcome]]
    # The guests whose kernels it may need.
    guests: tuple[str, ...]
    # Multiplies the length of its sweeps.
    scale: int = 1


def lint_jobs(names: list[str]) -> list[Job]:
    return [
        Job(f"lint {name}", partial(lint.check, name), ("uml",)) for name in names or lint.CHECKS
    ]


def _kunit_jobs(everything: bool) -> list[Job]:
    return [
        Job(f"kunit {guest}", partial(kunit.run, guest, strict=True), (guest,))
        for guest in (_ALL_KUNIT_GUESTS if everything else _KUNIT_GUESTS)
    ]


def _names(paths: list[str]) -> str:
    return ", ".join(Path(path).stem.removeprefix("test_") for path in paths)


def _guest_jobs(everything: bool, options: list[str], scale: int) -> list[Job]:
    unmarked = ["uml", "uml-debug", guests.OLDEST["uml"]] if everything else ["uml"]
    files: dict[str, set[str]] = defaultdict(set)
    for file, named in pytests.collect(TESTS / "guest", options):
        for guest in named or unmarked:
            files[guest].add(file)

    jobs = []
    # The longest first: a guest with one boot for all its tests, then the slow guests.
    for guest in sorted(files, key=lambda name: (name in unmarked, -guests.find(name).slowness)):
        paths = sorted(files[guest])
        if guest in unmarked:
            boots = -(-len(paths) // _FILES_PER_BOOT)
            batches = {_names(paths[first::boots]): paths[first::boots] for first in range(boots)}
        else:
            batches = {"guest tests": paths}
        choice = [] if guest in unmarked else ["--lab-marked-only"]
        # Only the guest with no checkers has the time for longer sweeps.
        longer = scale if guest == "uml" else 1
        for title, batch in batches.items():
            run = partial(pytests.in_guest, guest, [*options, *choice, *batch], product.Options())
            jobs.append(Job(f"{guest} {title}", run, (guest,), longer))
    return jobs


def _counter_jobs(options: list[str]) -> list[Job]:
    jobs = []
    for guest, kind in _COUNTER_GUESTS.items():
        arguments = [*options, "-k", kind, str(TESTS / "guest/counters")]
        run = partial(pytests.in_guest, guest, arguments, product.Options())
        jobs.append(Job(f"{guest} {kind} counters", run, (guest,)))
    return jobs


def _host_jobs(everything: bool, options: list[str], scale: int) -> list[Job]:
    files = sorted({file for file, _ in pytests.collect(TESTS / "host", options)})
    run = partial(pytests.on_host, build=product.Options())
    booted = tuple(guests.GUESTS) if everything else _QUICK_GUESTS
    return [Job(f"host {_names([f])}", partial(run, [*options, f]), booted, scale) for f in files]


def _attempt(job: Job) -> tuple[list[Outcome], str]:
    """Gives its times too. However it fails, the other jobs go on."""
    os.environ["STRONGBOX_SCALE"] = str(SCALE * job.scale)
    stopwatch = Stopwatch()
    try:
        outcomes = job.run()
    except LabError as error:
        outcomes = [Outcome(job.title, FAILED, str(error))]
    except Exception:
        outcomes = [Outcome(job.title, FAILED, traceback.format_exc())]
    return outcomes, stopwatch.read()


def _report(job: Job, outcomes: list[Outcome], times: str) -> list[Outcome]:
    verdict = "FAIL" if any(outcome.verdict == FAILED for outcome in outcomes) else "ok"
    print(f"{verdict:4} {job.title:60} {len(outcomes):4} in {times}")
    print(results.failures(outcomes), end="", flush=True)
    return outcomes


def run_jobs(jobs: list[Job]) -> list[Outcome]:
    """Starts them in order, each in a process that runs no other meanwhile."""
    outcomes: list[Outcome] = []
    with ProcessPoolExecutor(min(_PLACES, len(jobs))) as pool:
        futures = {pool.submit(_attempt, job): job for job in jobs}
        for future in as_completed(futures):
            outcomes += _report(futures[future], *future.result())
    return outcomes


def run(*, everything: bool, only: re.Pattern[str]) -> int:
    """Runs the jobs in whose titles `only` is found."""
    options, scale = (["--lab-slow"], 2) if everything else ([], 1)
    try:
        packages.install(*packages.FOR_TESTS)
        # Those that boot QEMU take the longest, and so come first.
        jobs = _host_jobs(everything, options, scale) + _guest_jobs(everything, options, scale)
        jobs += _counter_jobs(options) if everything else []
        jobs += _kunit_jobs(everything) + lint_jobs([])
        jobs = [job for job in jobs if only.search(job.title)]
        if not jobs:
            raise LabError(f"no job's title matches {only.pattern!r}")
        # A kernel build takes every core, and would upset the tests that measure time.
        for guest in dict.fromkeys(guest for job in jobs for guest in job.guests):
            product.kernel_of(guests.find(guest))
    except LabError as error:
        outcomes = [Outcome("preparing the tests", FAILED, str(error))]
        print(results.failures(outcomes))
        return results.conclude(outcomes)
    return results.conclude(run_jobs(jobs))
