# SPDX-License-Identifier: GPL-2.0
"""What `make test` and `make test-all` run, shared out between the host's cores."""

import os
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path

from . import guests, kunit, lint, packages, product, pytests, results
from .cache import TESTS
from .commands import CORES, LabError
from .results import FAILED, Outcome

# More guests at once would mostly compete for memory.
_WORKERS = min(CORES, 4)
_KUNIT_GUESTS = ("uml",)
_ALL_KUNIT_GUESTS = (*_KUNIT_GUESTS, "uml-portable", "uml-debug", "smp", "arm64", "armhf")


@dataclass(frozen=True)
class Job:
    title: str
    run: Callable[[], list[Outcome]]
    guest: str | None = None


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


def _attempt(job: Job) -> tuple[Job, list[Outcome], float]:
    start = time.monotonic()
    try:
        outcomes = job.run()
    except LabError as error:
        outcomes = [Outcome(job.title, FAILED, str(error))]
    return job, outcomes, time.monotonic() - start


def run_jobs(jobs: list[Job]) -> int:
    everything: list[Outcome] = []
    with ThreadPool(_WORKERS) as pool:
        for job, outcomes, seconds in pool.imap_unordered(_attempt, jobs):
            verdict = "FAIL" if any(outcome.verdict == FAILED for outcome in outcomes) else "ok"
            print(f"{verdict:4} {job.title:44} {len(outcomes):4} in {seconds:3.0f} s")
            print(results.failures(outcomes), end="", flush=True)
            everything += outcomes
    return results.conclude(everything)


def run(*, everything: bool) -> int:
    if everything:
        os.environ["STRONGBOX_LONG"] = "1"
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
    return run_jobs([*jobs, *lint_jobs([])])
