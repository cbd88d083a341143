# SPDX-License-Identifier: GPL-2.0
"""Records a history, cuts it in many places, and follows each cut with more writes and cuts."""

import contextlib
import ctypes
import itertools
import random
from collections import Counter
from collections.abc import Callable, Iterator

from reader import census

from . import checks
from .cache import Cache, Contents
from .pads import Pads
from .rig import MIB, POLICY_SIZE, Rig, recorder_module
from .timeline import COUNTER, DISCARD, DRIVE, FLUSH, FUA, POLICY, VOLUME, Timeline
from .workloads import WORKLOADS

# Cuts in one recorded history, and cuts in a row from each of those on.
_CUTS = 40
_GENERATIONS = 3
# The independent reader, which is slow, sees one state in this many.
_AUDIT_EVERY = 40
# The share of interrupted background jobs that are followed to their end.
_FINISHED = 0.2
# Of the first cuts in a history with a filesystem, fsck sees one in this many.
_FSCK_EVERY = 4
# Histories that may be added to reach what a workload is meant to cover.
_EXTRA_HISTORIES = 20

Caches = dict[int, Cache]


def _options(rng: random.Random) -> list[str]:
    choices = (
        ("cache_kib:16", ""),
        ("seal:flush", "seal:0", "", ""),
        ("background_kibps:4096", "", ""),
    )
    return ["allow_discards", *filter(None, map(rng.choice, choices))]


def _positions(timeline: Timeline, rng: random.Random, count: int) -> list[int]:
    """Most are just before a commit or a flush completes, when the most is at stake."""
    ends = [
        position
        for position, request in enumerate(timeline)
        if request.channel in (DRIVE, COUNTER) and request.flags & (FLUSH | FUA)
        if position == request.completed
    ]
    anywhere = range(len(timeline) + 1)
    return sorted(rng.choice(ends if rng.random() < 0.6 else anywhere) for _ in range(count))


def _replay(timeline: Timeline, caches: Caches, positions: list[int]) -> Iterator[int]:
    """Brings the caches up to each position in turn."""
    for start, end in itertools.pairwise([0, *positions]):
        for position in range(start, end):
            caches[timeline[position].channel].advance(position, timeline[position])
        yield end


class Explorer:
    def __init__(self, workload: str, version: int | None = None) -> None:
        """With no version, it takes both formats in turn."""
        self._version = version
        self.tally: Counter[str] = Counter()
        self._name, self._workload = workload, WORKLOADS[workload]
        self._pads = Pads()

    def run(self, states: int, first_seed: int = 0) -> Counter[str]:
        """Opens at least that many crash states. Raises AssertionError at the first that fails."""
        _keep_heap()
        seeds = itertools.count(first_seed)
        # Even a short run has a history for each shape.
        cuts = min(-(-states // (_GENERATIONS * len(self._workload.shapes))), _CUTS)
        with recorder_module():
            while self.tally["states"] < states:
                self._history(next(seeds), cuts)
            for _ in range(_EXTRA_HISTORIES):
                if self._uncovered():
                    self._history(next(seeds), _CUTS)
        assert not self._uncovered(), f"{self._name} never came to {self._uncovered()}"
        self.tally["ciphertexts"] = len(self._pads.ciphertexts)
        self.tally["records"] = len(self._pads.records)
        return self.tally

    def _uncovered(self) -> list[str]:
        wanted = ["merges", "folds", "discards", "torn", "lost", "with a counter"]
        wanted += (f"format {version}" for version in (1, 2) if self._version in (None, version))
        if self._version != 1:
            wanted += ("far head", "shuffled nuggets")
            wanted += () if self._workload.mkfs else ("shuffled merges", "partial writes")
        wanted += ["split superblocks"] * ("rekey" in self._workload.jobs)
        wanted += ["fsck"] * bool(self._workload.fsck)
        wanted += (f"resumed {job}" for job in self._workload.jobs)
        return [name for name in wanted if not self.tally[name]]

    def _history(self, seed: int, cuts: int) -> None:
        rng = random.Random(f"{self._name} {seed}")
        shape = self._workload.shape(seed, rng, self._version)
        with contextlib.ExitStack() as stack:
            # One key for all, so that pads could repeat between histories too.
            rig = Rig(stack, shape, bytes(range(32)))
            try:
                with rig.logged() as timeline, checks.succeeding("the workload"):
                    rig.open(*_options(rng))
                    caches = _caches(rig, rig.formatted | {VOLUME: {}, POLICY: {0: rig.policy()}})
                    self._workload.begin(rig, rng)
                    timeline += self._close(rig)
                self.tally["histories"] += 1
                with checks.audited(rig) as image:
                    self.tally += census.count(image)
                self._cut(rig, rng, timeline, caches, cuts, 1)
            except AssertionError as error:
                error.add_note(
                    f"state {self.tally['states']} of {self._name}, seed {seed}: {shape}"
                )
                raise

    def _cut(
        self,
        rig: Rig,
        rng: random.Random,
        timeline: Timeline,
        caches: Caches,
        count: int,
        generation: int,
    ) -> None:
        sample = self._fsck_sample(timeline, generation)
        for position in _replay(timeline, caches, _positions(timeline, rng, count)):
            try:
                self._state(rig, rng, caches, generation, sample(position))
            except AssertionError as error:
                near = dict.fromkeys(timeline[max(position - 24, 0) : position])
                lines = "".join(f"\n    {request}" for request in near)
                error.add_note(f"after cut {generation} in a row, at {position}:{lines}")
                raise

    def _fsck_sample(self, timeline: Timeline, generation: int) -> Callable[[int], bool]:
        """Says which cuts to take. None before mkfs has ended, or after raw writes."""
        if not self._workload.fsck or generation > 1:
            return lambda _: False
        made = next(request.completed for request in timeline if request.channel == POLICY)
        turns = itertools.count()
        return lambda position: position > made and next(turns) % _FSCK_EVERY == 0

    def _state(
        self, rig: Rig, rng: random.Random, promised: Caches, generation: int, fsck: bool
    ) -> None:
        contents = {channel: promised[channel].cut(rng, self.tally) for channel in rig.media}
        rig.load(contents)
        self.tally["states"] += 1
        self.tally["with a counter"] += rig.shape.counter
        self.tally[f"format {rig.shape.version}"] += 1
        self.tally["split superblocks"] += rig.split_superblock
        self.tally["far head"] += rig.shape.far
        if self.tally["states"] % _AUDIT_EVERY == 1:
            self.tally["audited"] += 1
            with checks.audited(rig) as image:
                self._pads.add_records(image)

        with checks.succeeding("the open"):
            rig.open(*_options(rng))
        if (job := rig.status()["job"]) != "none":
            self.tally[f"resumed {job}"] += 1
        contents[POLICY] = checks.policy(rig, promised[POLICY])
        contents[VOLUME] = checks.flakes(rig, promised[VOLUME])
        if job != "none" and rng.random() < _FINISHED:
            self._finish_jobs(rig, contents)
            rig.load(contents)
            rig.open(*_options(rng))
        elif fsck:
            checks.filesystem(rig, self._workload.fsck)
            self.tally["fsck"] += 1
            self._close(rig)
            rig.load(contents)
            rig.open(*_options(rng))
        elif self._workload.steps:
            self.tally["mirrors compared"] += checks.other_side(rig, contents[VOLUME])

        if generation == _GENERATIONS:
            self._close(rig)
            return
        with checks.succeeding("a write after the cut"):
            self._workload.resume(rig, rng)
            rig.queue.wait()
        self._cut(rig, rng, self._close(rig), _caches(rig, contents), 1, generation + 1)

    def _finish_jobs(self, rig: Rig, contents: dict[int, Contents]) -> None:
        """Opens the same state again, and leaves it alone until its jobs are done."""
        self._close(rig)
        rig.load(contents)
        with checks.audited(rig) as image:
            interrupted, dropped = image.state, image.dropped + checks.surplus(image)
        rig.open()
        rig.wait_for_jobs()
        self.tally["jobs finished"] += 1
        plaintext = contents[VOLUME]
        checks.flakes(rig, Cache(rig.shape.unit, plaintext))
        checks.other_side(rig, plaintext)
        self._close(rig)
        with checks.audited(rig) as image:
            checks.jobs_done(image, interrupted)
            self._pads.add_records(image)
        checks.erased(rig, dropped)

    def _close(self, rig: Rig) -> Timeline:
        rig.queue.wait()
        status = checks.status(rig)
        timeline = rig.close()
        self._pads.add_writes(timeline, rig.shape.flake_size)
        for name in ("merges", "folds"):
            self.tally[name] += int(status[name])
        discards = sum(r.channel == VOLUME for r in timeline if r.flags & DISCARD)
        self.tally["discards"] += discards // 2
        flake = rig.shape.flake_size
        partial = {r for r in timeline if r.channel == VOLUME and (r.offset | r.size) % flake}
        self.tally["partial writes"] += len(partial)
        return timeline


def _caches(rig: Rig, contents: dict[int, Contents]) -> Caches:
    units = {channel: medium.unit for channel, medium in rig.media.items()}
    units |= {VOLUME: rig.shape.unit, POLICY: POLICY_SIZE}
    return {channel: Cache(unit, contents[channel]) for channel, unit in units.items()}


def _keep_heap() -> None:
    """Page faults are dear in User-Mode Linux, so malloc must not give memory back."""
    trim_threshold, mmap_threshold = -1, -3
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 1024 * MIB)
    libc.mallopt(mmap_threshold, 32 * MIB)
