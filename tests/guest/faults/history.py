# SPDX-License-Identifier: GPL-2.0
"""One history of a raw volume: requests and a background job, an outage, and all that must hold."""

import contextlib
import errno
import time
from collections import Counter
from random import Random

from reader import Damaged, Refused, audit
from volumes import MIB

from . import SEED
from .formats import FORMATS
from .outage import Outage, areas
from .rig import FAILURES, succeeds
from .workloads import mixed, used_rig

# The independent reader is quick with these.
FIRST, MIRRORED, NEW = "chacha20", "aes256-ctr", "aes128-ctr"
PINNED = range(101, 163)
FREESTYLE = range(40, 88)
MESSAGE_ERRORS = (*FAILURES, errno.EROFS)
SHAPES = {
    "plain": {"flake_size": 1024},
    "mirror": {"flake_size": 1024, "nuggets": 66, "spares": 5},
    "wide": {"nuggets": 6},
}


class Stage:
    """A used rig, and the images that its histories start from."""

    def __init__(self, new_drive, cleanup, layout, form):
        self.layout = layout
        random = Random(SEED)
        self.rig = rig = used_rig(new_drive, cleanup, random, layout, MIRRORED, counter=True,
                                  drive_size=6 * MIB, **SHAPES[layout] | FORMATS[form])  # fmt: skip
        rig.open().message("forward off")
        rig.close()
        self.parts = areas(rig)
        self.starts = [self._start()]
        # From the second, a few more requests make the list long enough to fold unasked.
        rig.open()
        while self._room_in_list() > 1500:
            for _ in range(8):
                assert rig.write(random.randrange(rig.flakes))
            assert rig.flush()
        assert not rig.status()["folds"]
        rig.close()
        self.starts.append(self._start())

    def _room_in_list(self):
        with self.rig.reader() as image:
            length = image.commit.list_end - image.commit.list_start
            return image.superblock.spill_slots * 3584 // 2 - length - 3584

    def _start(self):
        """The snapshot, and each side's live flakes with their ciphertext."""
        with self.rig.reader() as image:
            sides = {region.entry.side for region in image.regions}
            live = {s: {flake: image.ciphertext(flake) for flake in image.flakes(s)} for s in sides}
        return self.rig.snapshot(), live

    def ciphertexts(self, image, side):
        """All that lies in that side's places, in use or not."""
        size = self.rig.flake_size
        places = self.parts["homes"][side] + self.parts["spares"][side]
        return {image[at : at + size] for row in places for at in row[::size]} - {bytes(size)}


class History:
    ERRORS = (Damaged, Refused)

    def __init__(self, stage, job, random):
        self.stage, self.rig, self.job, self.random = stage, stage.rig, job, random
        self.start = random.randrange(len(stage.starts))
        self.snapshot, self.live_flakes = stage.starts[self.start]
        parts = {name: at for name, at in stage.parts.items() if name != "beyond" or job == "fill"}
        self.outage = Outage.draw(random, parts, 64 if job == "none" else 256)
        self.options = (
            *random.choice(((), ("cache_kib:16",))),
            *random.choice(((), (), ("seal:flush",), ("seal:0",))),
        )
        self.idle = job != "none" and random.random() < 0.25
        self.side = random.randrange(len(self.live_flakes))
        self.rig.next_key = random.randbytes(32) if job == "rekey" else None
        self.unsent = []
        self.reloaded = False
        self.phase = "start"
        self.counts = Counter()

    def __str__(self):
        return (f"{self.phase}; {self.outage}, start={self.start} idle={self.idle} "
                f"side={self.side} {self.options}")  # fmt: skip

    def live(self):
        rig, outage = self.rig, self.outage
        rig.restore(self.snapshot)
        if self.job == "heal":
            self._damage_one_side()
        rig.open(*self.options)
        outage.prepare(rig.faulty, self.random)
        assert all(self._request() for _ in range(self.random.randrange(8)))

        self.phase = "during the outage"
        rig.ledger.fragile = outage.may_lose_writes
        self._suffer()
        if outage.cut:
            self.phase = "after the power cut"
            self._lose_power()
        else:
            self.phase = "after the outage"
        self._come_back()
        self._finish_job()
        self.phase += ", once closed"
        self._check_image()
        self.phase += " and reopened"
        rig.open()
        assert rig.unreadable() == set(), "unreadable flakes"
        assert rig.write(self.random.randrange(rig.flakes)) and rig.flush(), "not writable"
        rig.close()

    def abandon(self):
        """Closes the volume after a failure, and says whether data is gone for good."""
        rig = self.rig
        status, counts = rig.mapped.status(), rig.faulty.counts()
        rig.faulty.slow_down(0)
        rig.faulty.end_outage()
        rig.mapped.clear()
        self._let_go()
        rig.close()
        rig.faulty.heal()
        try:
            rig.open(read_only=True)
            verdict = f"{self._count_losses()} flakes are unreadable"
        except (AssertionError, OSError) as error:
            verdict = str(error)
        rig.close()
        self.counts["lost_for_good"] += not verdict.startswith("0 ")
        return f"after reopening, {verdict}; before, {counts} and {status}"

    def _let_go(self):
        """Ends any use of the volume but the rig's own."""

    def _count_losses(self):
        return len(self.rig.unreadable())

    def _damage_one_side(self):
        for flake in self.random.sample(list(self.live_flakes[self.side]), 2):
            self.rig.drive.write(flake.offset, self.random.randbytes(16))

    def _messages(self):
        if self.job == "rekey":
            return [f"rekey start {self.rig.next_key.hex()}"]
        sectors = self.rig.flake_size // 512
        return {
            "none": [],
            "pin": [f"pin {PINNED.start * sectors} {len(PINNED) * sectors} {NEW}"],
            "fill": [f"mirror add {MIRRORED}"],
            "drop": [f"mirror drop {self.side}"],
            "converge": [f"crypt {NEW}", "converge start"],
            "erase": ["converge start"],
            "heal": ["scrub start"],
            "forward": [f"crypt {NEW}", "forward read"],
            "scrub": ["scrub start"],
        }[self.job]

    def _start_job(self):
        rig = self.rig
        self.unsent = self._messages()
        while self.unsent and succeeds(rig.message, self.unsent[0], errors=MESSAGE_ERRORS):
            self.unsent.pop(0)
        if self.job == "forward" and not self.unsent:
            # The reads give it work, and the message starts it without its usual delay.
            for first in range(0, rig.flakes, 32):
                rig.read(first, min(32, rig.flakes - first))
            succeeds(rig.message, "forward read", errors=MESSAGE_ERRORS)

    def _request(self):
        rig, random = self.rig, self.random
        kind = random.choices(("one", "many", "reload"), (80, 18, 2))[0]
        if kind == "one":
            return all(list(mixed(rig, random, 1)))
        if kind == "many":
            # Close together, they share nuggets and even flakes.
            span = random.choice((3 * rig.nugget_flakes, rig.flakes - 3))
            base = random.randrange(rig.flakes - 2 - span)
            firsts = [base + random.randrange(span) for _ in range(random.randrange(2, 7))]
            extents = [range(first, first + random.randint(1, 3)) for first in firsts]
            return rig.write_together(extents, flush=random.random() < 0.4)
        # Loading reads the superblock, but resuming needs nothing of the drive.
        refusals = (*FAILURES, errno.EUCLEAN, errno.EMEDIUMTYPE)
        # Until the new superblock has landed, neither key fits both it and the live table.
        refusals += (errno.EKEYREJECTED,) * (self.job == "rekey")
        if not succeeds(rig.load, *self.options, errors=refusals):
            return False
        self.reloaded = True
        assert succeeds(rig.mapped.resume, errors=(*refusals, errno.ESTALE)), "left suspended"
        return True

    def _work(self, requests, until=bool):
        for _ in range(requests):
            if until():
                return
            if self.idle:
                time.sleep(0.001)
            else:
                self.counts["failed_requests"] += not self._request()

    def _suffer(self):
        rig, random, faulty = self.rig, self.random, self.rig.faulty
        steps = [self._start_job, lambda: self.outage.begin(faulty)]
        for step in random.choice((steps, steps[::-1])):
            step()
        self._work(80, until=lambda: faulty.counts().failed)
        if self.outage.cut == "during":
            faulty.cut_power(random.randrange(40))
        self._work(random.choice((0, 2, 8, 24)), until=lambda: faulty.counts().cuts)
        if self.outage.cut != "during":
            faulty.end_outage()
        counts, status = faulty.counts(), rig.status()
        self.counts.update(
            met_the_outage=bool(counts.failed), dropped_cache=bool(counts.undone),
            job_met_it=bool(status["job_errors"]), merges=status["merges"], folds=status["folds"],
        )  # fmt: skip
        assert status["state"] == "rw", f"not writable: {status.get('reason')}"

    def _lose_power(self):
        rig = self.rig
        if self.outage.cut == "after":
            # This falls among the requests with which the volume recovers.
            rig.faulty.cut_power(self.random.randrange(24))
            self._work(6, until=lambda: rig.faulty.counts().cuts)
        rig.faulty.cut_power()
        self._let_go()
        rig.close()
        assert not succeeds(rig.open), "the drive still has power"
        rig.faulty.heal()
        rig.ledger.fragile = False
        rig.open(*self.options)
        self.counts["power_cuts"] += 1

    def _come_back(self):
        """Whichever request comes first must work."""
        rig, random = self.rig, self.random

        def read():
            assert rig.read(0, rig.flakes), f"unreadable flakes: {sorted(rig.unreadable())}"

        def write():
            assert rig.write(random.randrange(rig.flakes - 1), 2), "a write fails on a sound drive"

        def flush():
            # The count of lost flakes may have gone with the old table.
            rig.flush_after_outage(may_have_lost=self.reloaded and rig.ledger.fragile)

        for step in random.sample((read, write, flush), 3):
            step()
        lost = rig.lost_flakes()
        assert rig.ledger.fragile or not lost, "writes were given up for no reason"
        self.counts["lost_writes"] += bool(lost)
        rig.ledger.fragile = False
        rig.faulty.slow_down(0)
        read()

    def _end_job(self):
        for message in self.unsent:
            # A drop or a rekey that reported an error may have been made, and have ended since.
            with contextlib.suppress(FileNotFoundError, FileExistsError):
                self.rig.message(message)
        self.rig.finish_jobs()
        if self.job == "rekey":
            self.rig.message("rekey continue")
            self.rig.finish_jobs()
            status = self.rig.status()
            assert (status["rekeys"], status["rekey"]) == (1, "-"), "the rekey has not ended"

    def _finish_job(self):
        rig = self.rig
        assert all(self._request() for _ in range(6)), "a request fails on a sound drive"
        self._end_job()
        if self.job == "forward":
            assert rig.read(0, rig.flakes), "unreadable flakes"
            rig.message("forward read")
            rig.finish_jobs()
        if self.job in ("heal", "scrub"):
            rig.message("scrub start")
            rig.finish_jobs()
            assert rig.message("scrub list") == "", "scrub finds damage"
        assert rig.read(0, rig.flakes), "unreadable flakes"
        if len(self._sides()) == 2:
            rig.message("mirror use 1")
            assert rig.read(0, rig.flakes), "unreadable flakes on side 1"
        assert rig.flush(), "a flush fails on a sound drive"
        status = rig.status()
        assert status["state"] == "rw", "not writable"
        assert status["sides"] == ",".join(f"{s}:{c}:live" for s, c in self._sides().items())
        written = [flake for flake, now in enumerate(rig.ledger.now) if now != {0}]
        expected = Counter(self._crypt(side, flake) for side in self._sides() for flake in written)
        found = self._flakes_by_crypt()
        if found > expected and "r" in self.outage.kinds:
            # A flake that is replaced while its leaf is unreadable is counted until the next fold.
            assert rig.order("fold")
            found = self._flakes_by_crypt()
        right = found >= expected if self._may_overcount() else found == expected
        assert right, f"the job left work undone: {dict(found)}, not {dict(expected)}"
        rig.close()

    def _flakes_by_crypt(self):
        pairs = (item.split(":") for item in self.rig.status()["flakes"].split(","))
        return Counter({crypt: int(count) for crypt, count in pairs})

    def _may_overcount(self):
        """A power cut makes the volume forget which counts the next fold was to mend."""
        outage = self.outage
        return outage.cut and "r" in outage.kinds and outage.area not in ("homes", "spares", "ring")

    def _audit(self, image):
        problems = audit.problems(image)
        if self._may_overcount():
            problems = [line for line in problems if "the state counts" not in line]
        # While the rest of the drive works, a copy that refuses its write is left to `verify`.
        if "w" in self.outage.kinds and self.outage.where:
            problems = [line for line in problems if not line.endswith(" is bad")]
        # The next open mends a copy of the superblock that failed to change.
        if self.job == "rekey" and "w" in self.outage.kinds:
            problems = [line for line in problems if not line.startswith("the super block")]
        assert not problems, f"the reader finds fault: {problems}"
        for side in self._sides():
            stale = [f.index for f in image.flakes(side) if f.crypt != self._crypt(side, f.index)]
            assert not stale, f"the job left work undone: flakes {stale} of side {side}"

    def _sides(self):
        """Each side's crypt, once the job has ended."""
        sides = {0: NEW if self.job in ("converge", "forward") else FIRST}
        if self.stage.layout == "mirror" or self.job == "fill":
            sides[1] = MIRRORED
        if self.job == "drop":
            del sides[self.side]
        return sides

    def _crypt(self, side, flake):
        if self.stage.layout == "wide" and flake in FREESTYLE:
            return "freestyle-min"
        return NEW if self.job == "pin" and flake in PINNED else self._sides()[side]

    def _check_image(self):
        rig = self.rig
        with rig.reader() as image:
            self._audit(image)
            for side in self._sides():
                flakes = list(image.flakes(side))
                written = [flake for flake, now in enumerate(rig.ledger.now) if now != {0}]
                assert [flake.index for flake in flakes] == written, f"side {side} differs"
                for flake in self.random.sample(flakes, 16):
                    if flake.crypt != "freestyle-min":
                        rig.ledger.check(flake.index, image.plaintext(flake))
        # Erasing reads first, and has no way to tell false zeros from true ones.
        if self.job in ("drop", "converge", "erase", "rekey") and self.outage.how != "zeroed":
            self._check_erased()

    def _check_erased(self):
        stage, drive = self.stage, self.rig.drive.image()
        if self.job == "drop":
            extent = stage.parts["region"][self.side]
            left = len(extent) - drive.count(0, extent.start, extent.stop)
            assert not left, f"the dropped side is not erased: {left} bytes"
            return
        for side, live in self.live_flakes.items():
            kept = {data for flake, data in live.items()
                    if flake.crypt == self._crypt(side, flake.index)}  # fmt: skip
            if self.job == "rekey":
                kept = set()
            stale = stage.ciphertexts(self.snapshot[0][0], side) - kept
            left = len(stale & stage.ciphertexts(drive, side))
            assert not left, f"old ciphertext is not erased: {left} flakes of side {side}"
