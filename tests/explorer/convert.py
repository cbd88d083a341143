# SPDX-License-Identifier: GPL-2.0
"""Cuts the power during `strongbox convert`, and has the same command finish each state."""

import contextlib
import os
import random
import shutil
import struct
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import reader
from mapper import Device
from reader import audit
from tool import KEYSLOTS, MIB, Word, run, strongbox
from tool.old import KINDS, PLAINTEXT, Old, read_all

from .cache import SECTOR, Cache, Contents
from .rig import Medium, recorder_module
from .timeline import COUNTER, DRIVE, FLUSH, Recorder, Request, Timeline

FIRST_WORK = 228 << 10
_SIZES = {DRIVE: 9 * MIB, COUNTER: 16 * SECTOR}
_CUTS_IN_A_HISTORY = 20
_MARKER = b"strongbox-converting\0"
_PHASES = ("starting", "begun", "moving")
_FATES = ("kept", "replayed", "mostly replayed", "edited")
# Of the first marker, the second, the work area and the summaries.
_ALL_REPLAYED = ("replayed",) * 4
_FATES_AT_THE_START = (
    _ALL_REPLAYED,
    ("replayed", "replayed", "mostly replayed", "replayed"),
    ("replayed", "overwritten", "replayed", "replayed"),
)
_SMALL: tuple[Word, ...] = ("--nugget-flakes", 16, "--spares", 16)
# With 5 MiB before its data, LUKS2's first nuggets move towards the start, and its last away.
_OLD: dict[str, list[tuple[Word, ...]]] = {
    "plain": [()],
    "luks1": [(), ("--cipher", "aes-cbc-essiv:sha256")],
    "luks2": [("--offset", 10240), ("--offset", 4096, "--sector-size", 4096)],
    "format1": [("--nugget-flakes", 16, "--spares", 4), ("--nugget-flakes", 32, "--spares", 2)],
}
_NEW: list[tuple[Word, ...]] = [
    _SMALL,
    (*_SMALL, "--crypt", "chacha12-nh", "--allow-crypts", "freestyle-min"),
    ("--nugget-flakes", 64, "--spares", 6, "--free-slots", 0),
]

State = dict[int, Contents]


def _phase(drive: Contents) -> str | None:
    first = drive.get(0, b"")
    return _PHASES[first[264]] if first[208:].startswith(_MARKER) else None


def _drive_writes(timeline: Timeline) -> list[Request]:
    return [r for r in dict.fromkeys(timeline) if r.channel == DRIVE and r.data]


def _flushes(timeline: Timeline) -> list[int]:
    return [r.completed for r in dict.fromkeys(timeline) if r.flags & FLUSH]


class History:
    """One old drive, and the states into which conversions of it are cut."""

    def __init__(self, stack: contextlib.ExitStack, seed: int, tally: Counter[str]) -> None:
        self.rng, self.tally = random.Random(seed), tally
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.media = {c: Medium(stack, directory, size, SECTOR) for c, size in _SIZES.items()}
        self.recorder = stack.enter_context(contextlib.closing(Recorder()))
        paths = {}
        for channel, medium in self.media.items():
            device = Device(f"explorer-below{channel}").create()
            stack.callback(device.remove)
            device.map(medium.size, "sbx-recorder", medium.drive.path, channel, 0)
            paths[channel] = Path(device.path)
        kind = KINDS[seed % len(KINDS)]
        counter = f"dev:0:{paths[COUNTER]}"
        options = self.rng.choice(_OLD[kind])
        size = (4 if kind == "format1" else 3) * MIB
        self.old = Old(kind, paths[DRIVE], directory, size, options, counter, seed)
        self.command = (*self.old.command, *self.rng.choice(_NEW))
        self.first = {channel: medium.survey() for channel, medium in self.media.items()}
        self._take()

    def _take(self) -> Timeline:
        timeline = self.recorder.take()
        for request in set(timeline):
            self.media[request.channel].note(request)
        return timeline

    def _load(self, state: State) -> None:
        """As after a boot from a rescue system, the machine remembers nothing."""
        self._take()
        for channel, medium in self.media.items():
            medium.load(state[channel])
        shutil.rmtree(os.environ["STRONGBOX_STATE"], ignore_errors=True)
        run("blockdev", "--flushbufs", self.old.drive)
        self._take()

    def convert(self, state: State) -> Timeline:
        self._load(state)
        strongbox(*self.command)
        timeline = self._take()
        if self.old.kind != "plain":
            assert not any(PLAINTEXT in write.data for write in timeline), "plaintext was written"
        # A killed run may have left writes in the drive's cache, which later ones depend on.
        first = next((r for r in timeline if r.channel == DRIVE), None)
        assert not first or first.flags & FLUSH, "it wrote before it flushed"
        self.old.check_converted()
        return timeline

    def cuts(self, start: State, timeline: Timeline, count: int) -> list[State]:
        """In order. Half are just before a flush ends, where the most is in doubt."""
        flushes = [r.completed for r in timeline if r.flags & FLUSH]
        if not flushes:
            return []
        chosen = Counter(
            self.rng.choice(flushes)
            if self.rng.getrandbits(1)
            else self.rng.randrange(len(timeline))
            for _ in range(count)
        )
        return self._cut_at(start, timeline, chosen)

    def _cut_at(self, start: State, timeline: Timeline, chosen: Counter[int]) -> list[State]:
        caches = {channel: Cache(SECTOR, contents) for channel, contents in start.items()}
        states = []
        for position, request in enumerate(timeline):
            for _ in range(chosen[position]):
                states.append({c: cache.cut(self.rng, self.tally) for c, cache in caches.items()})
            caches[request.channel].advance(position, request)
        return states

    def check_what_it_shows(self, state: State) -> str:
        old, phase = self.old, _phase(state[DRIVE])
        self._load(state)
        if phase:
            said = strongbox("open", old.drive, "half", *old.new_key, status=5).stderr
            assert "is half converted" in said
        if phase in ("begun", "moving"):
            assert run("blkid", "-pt", "TYPE=ext4", "-n", "ext4", old.drive, status=None).returncode
            with contextlib.suppress(AssertionError), contextlib.ExitStack() as stack:
                if old.kind != "plain":
                    stack.enter_context(old.opened("--readonly"))
                    raise RuntimeError("the old volume opens")
        if phase:
            return phase
        if strongbox("dump", old.drive, *old.new_key[:2], status=None).returncode == 0:
            return "finished"
        with old.opened("--readonly") as device:
            is_same = read_all(device)[: old.size] == old.content[: old.size]
        assert is_same, "the old volume has changed"
        return "untouched"

    @staticmethod
    def _progress(timeline: Timeline, drive: Contents) -> list[list[int]]:
        """The sectors of the markers, of the work area, and of the summaries that are there."""
        writes = _drive_writes(timeline)
        marker = [w for w in writes if w.offset == 0 and w.data[208:].startswith(_MARKER)][-1]
        home, size = struct.unpack_from("<QQ", marker.data, 272)
        blocks = [w for w in writes if w.issued > marker.issued and w.size == 4096]
        # Until a summary is written, its place may hold old data, and that may be zeros.
        summaries = [
            w.offset // SECTOR
            for w in blocks
            if w.offset > home + 2 * size
            and any(w.data[:SECTOR])
            and drive.get(w.offset // SECTOR) == w.data[:SECTOR]
        ]
        return [
            [0],
            [56],
            list(range(home // SECTOR, (home + 2 * size) // SECTOR)),
            [sector + part for sector in summaries for part in range(8)],
        ]

    def replay(
        self, state: State, earlier: State, timeline: Timeline, fates: Sequence[str]
    ) -> None:
        """With some of its progress put back or edited, it is finished or else left alone."""
        drive = dict(state[DRIVE])
        *others, summaries = self._progress(timeline, drive)
        for sectors, fate in zip((*others, summaries), fates, strict=True):
            # Plaintext that is put back among converted cells would stay there.
            past = {} if sectors is summaries and self.old.kind == "plain" else earlier[DRIVE]
            for sector in sectors:
                if fate == "replayed" or (fate == "mostly replayed" and self.rng.randrange(8)):
                    drive[sector] = past.get(sector, bytes(SECTOR))
                if fate == "overwritten":
                    drive[sector] = self.rng.randbytes(SECTOR)
            if fate == "edited" and sectors:
                sector = self.rng.choice(sectors)
                data = bytearray(drive.get(sector, bytes(SECTOR)))
                data[self.rng.randrange(256, SECTOR)] ^= 1
                drive[sector] = bytes(data)
        # A marker that points to the first work area gets that back too, over any cells.
        if drive[0] == earlier[DRIVE][0] and _phase(drive) != "moving":
            first = struct.unpack_from("<Q", drive[0], 272)[0] // SECTOR
            for sector in range(first, first + FIRST_WORK // SECTOR):
                drive[sector] = earlier[DRIVE].get(sector, bytes(SECTOR))
        self._load(state | {DRIVE: drive})
        done = strongbox(*self.command, status=None)
        writes = [request for request in self._take() if request.data]
        assert not any(PLAINTEXT in w.data for w in writes) or self.old.kind == "plain"
        if done.returncode:
            assert not writes, f"it wrote, and then refused: {done.stderr}"
            self.tally["replays refused"] += 1
            return
        self.old.check_converted()
        self.tally["replays finished"] += 1

    def replay_the_start(self, count: int) -> None:
        """Puts the progress back, in the first steps, where little else shows them."""
        timeline = self.convert(self.first)
        states = self._cut_at(self.first, timeline, Counter(_flushes(timeline)[:16] * count))
        last = {_phase(state[DRIVE]): index for index, state in enumerate(states)}
        for state in states[last["starting"] + 1 :][: 8 * count]:
            for fates in _FATES_AT_THE_START:
                self.replay(state, states[last["starting"]], timeline, fates)
        for state in states[last["begun"] + 1 :][: 6 * count]:
            self.replay(state, states[last["begun"]], timeline, _ALL_REPLAYED)

    def _flushed_states(self, timeline: Timeline) -> list[State]:
        return self._cut_at(self.first, timeline, Counter(at + 1 for at in _flushes(timeline)))

    def replay_another_run(self, count: int) -> None:
        """Its start was undone, and its keys know none of this run's cells."""
        others = reversed(self._flushed_states(self.convert(self.first)))
        first = {_phase(state[DRIVE]): state for state in others}
        timeline = self.convert(self.first)
        for state in self._cut_at(self.first, timeline, Counter(_flushes(timeline)[:20] * count)):
            for phase in _PHASES if _phase(state[DRIVE]) == "moving" else ():
                other = first[phase]
                self.replay(state | {COUNTER: other[COUNTER]}, other, timeline, _ALL_REPLAYED)

    def replay_a_summary(self, count: int) -> None:
        """It is hidden, so that its step is done again, and is then put back."""
        timeline = self.convert(self.first)
        for state in self._flushed_states(timeline)[:20]:
            newest = self._progress(timeline, state[DRIVE])[-1][-24:]
            if not newest or _phase(state[DRIVE]) != "moving":
                continue
            hidden = state | {DRIVE: state[DRIVE] | dict.fromkeys(newest, bytes(SECTOR))}
            self._load(hidden)
            strongbox(*self.command, status=None)
            for cut in self.cuts(hidden, self._take(), count):
                cut[DRIVE] |= {sector: state[DRIVE].get(sector, bytes(SECTOR)) for sector in newest}
                if _phase(cut[DRIVE]):
                    self.replay(cut, cut, timeline, ["kept"] * 4)

    def audit(self) -> None:
        old, offset = self.old, 0
        if old.kind != "format1":
            old.new_master.unlink()
            strongbox("key", "export", old.drive, old.new_master, *old.new_key[:2])
            offset = KEYSLOTS // SECTOR
        with reader.Image(
            self.media[DRIVE].drive.file, old.new_master.read_bytes(), offset
        ) as image:
            assert audit.problems(image) == []

    def explore(self, count: int) -> None:
        timeline = self.convert(self.first)
        self.audit()
        states = self.cuts(self.first, timeline, count // 2)
        for index, state in enumerate(states):
            # The second cut is of the run that follows the first.
            for cut in (state, *self.cuts(state, self.convert(state), 1)):
                self.tally[self.check_what_it_shows(cut)] += 1
                self.tally.update(("states", self.old.kind))
            self.convert(cut)
            marked = [earlier for earlier in states[:index] if _phase(earlier[DRIVE])]
            if marked and _phase(state[DRIVE]) == "moving":
                self.replay(state, self.rng.choice(marked), timeline, self.rng.choices(_FATES, k=4))


def explore(states: int, first_seed: int = 0) -> Counter[str]:
    tally: Counter[str] = Counter()
    seed = first_seed
    with recorder_module():
        while tally["states"] < states:
            with contextlib.ExitStack() as stack:
                try:
                    History(stack, seed, tally).explore(min(_CUTS_IN_A_HISTORY, states // 4))
                except Exception as error:
                    error.add_note(f"in the history with seed {seed}")
                    raise
            seed += 1
    return tally


def replay(what: Callable[[History, int], None], seed: int, count: int) -> Counter[str]:
    tally: Counter[str] = Counter()
    with recorder_module(), contextlib.ExitStack() as stack:
        what(History(stack, seed, tally), count)
    return tally
