# SPDX-License-Identifier: GPL-2.0
"""A small volume on a faulty drive, with every request checked against a ledger."""

import errno
import fcntl
import hashlib
import mmap
import os
import struct
import time
from concurrent.futures import ThreadPoolExecutor

from mapper import Device
from reader import Image
from volumes import BLOCK, MIB, format_drive, parse_status, wait_until

from .drive import FaultyDrive
from .ledger import SECTOR, ZEROS, Ledger

BLKDISCARD = 0x1277
FAILURES = (errno.EIO, errno.ENOSPC, errno.ENODATA, errno.EILSEQ)
# With more than 64 nuggets the tree has two levels, and with 4 spares merges are common.
SMALL = {"nuggets": 72, "nugget_flakes": 4, "spares": 4, "drive_size": 4 * MIB}
# With a far head, the head and each of two regions keep their copies this far apart in all.
FAR_ROOM = 26 * MIB
# FUA writes fail for this long after a flush that reports lost writes.
REPEAT_SECONDS = 1.05


def succeeds(action, *arguments, errors=(errno.EIO,)):
    try:
        action(*arguments)
    except OSError as error:
        if error.errno not in errors:
            raise
        return False
    return True


class Rig:
    """Its mapped device outlives each open, and holds an error table in between."""

    def __init__(self, new_drive, cleanup, *format_options, flake_size=BLOCK, counter=False,
                 device=None, version=2, free_slots=None, far=False, **shape):  # fmt: skip
        shape = SMALL | shape
        self.version = version
        self.flake_size = flake_size
        self.sector_size = flake_size if version == 1 else SECTOR
        self.nugget_flakes = shape["nugget_flakes"]
        self.flakes = shape["nuggets"] * self.nugget_flakes
        self.size = self.flakes * flake_size
        # Only a long drive gets a far head, but snapshots want a short one.
        self.drive = new_drive(128 * MIB if far else shape["drive_size"])
        self.counter = new_drive(16 * BLOCK) if counter else None
        self.counter_spec = f"dev:0:{self.counter.path}" if counter else "none"
        if free_slots is not None:
            format_options += ("--free-slots", free_slots)
        # Set if a rekey may have given it this one.
        self.next_key = None
        self.first_key = format_drive(
            self.drive.file.with_suffix(".key"), device or self.drive.path, self.counter_spec,
            "--size", self.size, "--flake-size", flake_size, "--nugget-flakes", self.nugget_flakes,
            "--spares", shape["spares"], *format_options, version=version,
        )  # fmt: skip
        if far:
            self.drive.resize(shape["drive_size"] + FAR_ROOM)
        self.faulty = FaultyDrive(self.drive)
        cleanup.callback(self.faulty.remove)
        self.device = device or self.faulty.path
        self.mapped = Device(f"rig-{self.drive.file.name}").create()
        self.descriptor = None
        cleanup.callback(self._remove)
        self.ledger = Ledger(self.flakes, flake_size)
        self.buffer = memoryview(mmap.mmap(-1, min(self.size, 2 * MIB)))
        self.options = ()
        self.last_errno = None
        self.threads = cleanup.enter_context(ThreadPoolExecutor(8))

    def _remove(self):
        self._let_go()
        self.mapped.remove()

    def _let_go(self):
        if self.descriptor is not None:
            os.close(self.descriptor)
        self.descriptor = None

    def arguments(self, *options):
        words = [self.key.hex(), self.device, 0, self.counter_spec, len(options), *options]
        return " ".join(map(str, words))

    def load(self, *options, read_only=False):
        self.options = options
        if "allow_discards" not in options:
            options += ("allow_discards",)
        self.mapped.load(self.size // 512, "strongbox", self.arguments(*options), read_only)

    def open(self, *options, read_only=False):
        try:
            self.load(*options, read_only=read_only)
            self.mapped.resume()
        except OSError:
            self.close()
            raise
        self.attach(read_only)
        return self

    def attach(self, read_only=False):
        mode = os.O_RDONLY if read_only else os.O_RDWR
        self.descriptor = os.open(self.mapped.path, mode | os.O_DIRECT)

    def close(self):
        """Counts as a crash, since it cannot report a failure: flush first."""
        self._let_go()
        self.mapped.load(self.size // 512, "error")
        self.mapped.resume()
        self.ledger.crashed()

    def reopen(self):
        self.close()
        self.open(*self.options)

    def image(self):
        """All that lasts: the drive and the counter."""
        return self.drive.image(), self.counter and self.counter.image()

    def reader(self):
        return Image(self.drive.file, self.key)

    def snapshot(self):
        return self.image(), self.ledger.copy()

    def restore(self, snapshot):
        (drive, counter), ledger = snapshot
        self.faulty.heal()
        self.drive.write(0, drive)
        if counter:
            self.counter.write(0, counter)
        self.ledger = ledger.copy()

    def status(self):
        return parse_status(self.mapped.status())

    def message(self, text):
        return self.mapped.message(text)

    def wait_for_jobs(self, give_up=bool):
        # Most jobs on so small a volume end sooner than wait_until() looks again.
        for _ in range(20):
            if self.status()["job"] == "none" or give_up():
                return
            time.sleep(0.001)
        wait_until(lambda: self.status()["job"] == "none" or give_up(), "the background jobs")

    @property
    def key(self):
        """The newest that a whole copy of the superblock takes."""
        for address in (0, 15) if self.next_key else ():
            copy = self.drive.read(address * BLOCK, BLOCK)
            if copy[160] and hashlib.sha256(copy[:4064]).digest() == copy[4064:]:
                return self.next_key
        return self.first_key

    def finish_jobs(self):
        """Cuts short the rest that follows an error, as any message about the policy does."""
        errors = 0

        def finished():
            nonlocal errors
            status = self.status()
            if status["job"] != "none" and status["job_errors"] != errors:
                errors = status["job_errors"]
                self.message(f"forward {status['forward']}")
            return status["job"] == "none"

        for _ in range(100):
            if finished():
                return
            time.sleep(0.002)
        wait_until(finished, "the background jobs", seconds=60)

    def lost_flakes(self):
        return self.status()["lost_flakes"]

    def flush_after_outage(self, may_have_lost=False):
        """One flush may fail, and only to report writes that were lost."""
        flushed = self.flush()
        if may_have_lost or self.lost_flakes():
            time.sleep(REPEAT_SECONDS)
            flushed = self.flush()
        assert flushed, "a flush fails on a sound drive, and reports no loss"

    def scrub(self):
        """The flakes that it lists."""
        self.message("scrub start")
        self.wait_for_jobs()
        sectors = self.flake_size // 512
        ranges = (map(int, line.split()) for line in self.message("scrub list").splitlines())
        return {s // sectors for first, count in ranges for s in range(first, first + count)}

    def nugget(self, number):
        return range(number * self.nugget_flakes, (number + 1) * self.nugget_flakes)

    def write(self, first, count=1, fua=False):
        flakes, generation = range(first, first + count), self.ledger.new_generation()
        view = self.buffer[: count * self.flake_size]
        done = self._put(view, flakes, generation, os.RWF_DSYNC if fua else 0)
        self.ledger.changed(flakes, generation, done)
        if done and fua:
            self.ledger.durable[first : first + count] = self.ledger.now[first : first + count]
        elif fua:
            self.ledger.flush_failed()
        return done

    def write_sectors(self, first, count):
        """Any sectors, so the flakes at both ends may be written only in part."""
        generation, each = self.ledger.new_generation(), self.flake_size // SECTOR
        flakes = range(first // each, (first + count - 1) // each + 1)
        data = b"".join(self.ledger.content(flake, generation) for flake in flakes)
        view = self.buffer[: count * SECTOR]
        view[:] = data[first % each * SECTOR :][: len(view)]
        done = self._try(os.pwritev, self.descriptor, [view], first * SECTOR)
        for flake in flakes:
            sectors = range(max(first - flake * each, 0), min(first + count - flake * each, each))
            if len(sectors) == each:
                self.ledger.changed([flake], generation, done)
            else:
                self.ledger.changed_sectors(flake, sectors, generation, done)
        return done

    def _put(self, view, flakes, generation, flags=0):
        view[:] = b"".join(self.ledger.content(flake, generation) for flake in flakes)
        return self._try(os.pwritev, self.descriptor, [view], flakes.start * self.flake_size, flags)

    def _try(self, action, *arguments):
        try:
            action(*arguments)
        except OSError as error:
            if error.errno not in FAILURES:
                raise
            self.last_errno = error.errno
            return False
        return True

    def write_together(self, extents, flush=False):
        """Issues a write for each range of flakes, and perhaps a flush, all at once."""
        jobs, at = [], 0
        for flakes in extents:
            view = self.buffer[at : at + len(flakes) * self.flake_size]
            at += len(view)
            generation = self.ledger.new_generation()
            job = self.threads.submit(self._put, view, flakes, generation)
            jobs.append((flakes, generation, job))
        flushed = flush and self._try(os.fsync, self.descriptor)
        writes = [(flakes, generation, job.result()) for flakes, generation, job in jobs]
        if flushed:
            self.ledger.flushed()
        self.ledger.raced(writes)
        if flush and not flushed:
            self.ledger.flush_failed()
        return flushed == flush and all(done for *_, done in writes)

    def fill(self):
        step = len(self.buffer) // self.flake_size
        for first in range(0, self.flakes, step):
            assert self.write(first, min(step, self.flakes - first))

    def discard(self, first, count=1):
        extent = struct.pack("QQ", first * self.flake_size, count * self.flake_size)
        done = self._try(fcntl.ioctl, self.descriptor, BLKDISCARD, extent)
        self.ledger.changed(range(first, first + count), ZEROS, done)
        return done

    def flush(self):
        done = self._try(os.fsync, self.descriptor)
        if done:
            self.ledger.flushed()
        else:
            self.ledger.flush_failed()
        return done

    def order(self, message):
        """Sends `seal` or `fold`, either of which makes all that is left durable."""
        done = succeeds(self.message, message, errors=(*FAILURES, errno.EROFS))
        if done and not self.ledger.fragile:
            self.ledger.flushed()
        return done

    def read(self, first, count=1):
        size = self.flake_size
        view = self.buffer[: count * size]
        if not self._try(os.preadv, self.descriptor, [view], first * size):
            return False
        for index in range(count):
            self.ledger.check(first + index, view[index * size : (index + 1) * size].tobytes())
        return True

    def unreadable(self, first=0, count=None):
        """Reads every flake. Wrong data fails the test; those that give errors are returned."""
        count = self.flakes if count is None else count
        if count * self.flake_size <= len(self.buffer) and self.read(first, count):
            return set()
        if count == 1:
            return {first}
        half = count // 2
        return self.unreadable(first, half) | self.unreadable(first + half, count - half)

    def check_healthy(self):
        """Everything reads, and the volume takes writes, folds and seals."""
        assert self.unreadable() == set()
        for nugget in range(0, self.flakes // self.nugget_flakes, 13):
            assert self.write(nugget * self.nugget_flakes)
        assert self.order("fold") and self.order("seal")
        assert self.unreadable() == set()
        assert self.status()["state"] == "rw"
