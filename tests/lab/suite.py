# SPDX-License-Identifier: GPL-2.0
"""What `make test` and `make test-all` run, shared out between the host's cores."""

import os
import traceback
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import guests, kunit, lint, packages, product, pytests, results
from .cache import TESTS
from .commands import CORES, LabError
from .results import FAILED, Outcome
from .stopwatch import Stopwatch

_MEMORY_GIB = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 30
# Jobs at once. Guests often idle on the module's timers, so two share each core.
_PLACES = max(1, min(2 * CORES, _MEMORY_GIB // 2))
_KUNIT_GUESTS = ("uml",)
_ALL_KUNIT_GUESTS = (*_KUNIT_GUESTS, "uml-portable", "uml-debug", "smp", "arm64", "armhf")


@dataclass(frozen=True)
class Job:
    title: str
    run: Callable[[], list[Outcome]]
    guest: str | None = None
    places: int = 1


def lint_jobs(names: list[str]) -> list[Job]:
    return [Job(f"lint {name}", partial(lint.check, name)) for name in names or lint.CHECKS]


def _kunit_jobs(everything: bool) -> list[Job]:
    return [
        Job(f"kunit {guest}", partial(kunit.run, guest, strict=True), guest)
        for guest in (_ALL_KUNIT_GUESTS if everything else _KUNIT_GUESTS)
    ]


def _guest_jobs(everything: bool, options: list[str]) -> list[Job]:
    unmarked = ["uml", "uml-debug"] if everything else ["uml"]
    files: dict[str, set[str]] = defaultdict(set)
    for file, named in pytests.collect(TESTS / "guest", options):
        for guest in named or unmarked:
            files[guest].add(file)

    jobs = []
    for guest, paths in files.items():
        # UML boots in a second, so each file gets its own. QEMU is too slow for that.
        if guests.find(guest).arch == guests.UM:
            batches = {Path(path).name: [path] for path in sorted(paths)}
        else:
            batches = {"guest tests": sorted(paths)}
        choice = [] if guest in unmarked else ["--lab-marked-only"]
        for title, batch in batches.items():
            run = partial(pytests.in_guest, guest, [*options, *choice, *batch], product.Options())
            jobs.append(Job(f"{guest} {title}", run, guest))
    return sorted(jobs, key=lambda job: -guests.find(job.guest or "uml").slowness)


def _host_jobs(options: list[str]) -> list[Job]:
    files = sorted({file for file, _ in pytests.collect(TESTS / "host", options)})
    run = partial(pytests.on_host, build=product.Options())
    return [Job(f"host {Path(file).name}", partial(run, [*options, file])) for file in files]


def _attempt(job: Job) -> tuple[list[Outcome], str]:
    """Gives its times too. However it fails, the other jobs go on."""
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
    print(f"{verdict:4} {job.title:44} {len(outcomes):4} in {times}")
    print(results.failures(outcomes), end="", flush=True)
    return outcomes


def run_jobs(jobs: list[Job]) -> list[Outcome]:
    """Starts them in order, each in a process that runs no other meanwhile."""
    outcomes: list[Outcome] = []
    waiting = deque(jobs)
    running: dict[Future[tuple[list[Outcome], str]], Job] = {}
    with ProcessPoolExecutor(min(_PLACES, len(jobs))) as pool:
        while waiting or running:
            taken = sum(job.places for job in running.values())
            if waiting and (not running or taken + waiting[0].places <= _PLACES):
                job = waiting.popleft()
                running[pool.submit(_attempt, job)] = job
                continue
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                outcomes += _report(running.pop(future), *future.result())
    return outcomes


def run(*, everything: bool) -> int:
    if everything:
        os.environ.setdefault("STRONGBOX_SCALE", "2")
    options = ["--lab-slow"] if everything else []
    try:
        packages.install(*packages.FOR_TESTS)
        jobs = [*_guest_jobs(everything, options), *_host_jobs(options), *_kunit_jobs(everything)]
        # A kernel build takes every core, and would upset the tests that measure time.
        for guest in sorted({job.guest for job in jobs if job.guest}):
            product.kernel_of(guests.find(guest))
    except LabError as error:
        outcomes = [Outcome("preparing the tests", FAILED, str(error))]
        print(results.failures(outcomes))
        return results.conclude(outcomes)
    return results.conclude(run_jobs([*jobs, *lint_jobs([])]))
