# SPDX-License-Identifier: GPL-2.0
"""A small volume that remembers what it should hold, for the tests of the switching models."""

import contextlib
import fcntl
import mmap
import os
import re
import struct
from collections import Counter

import reader
from reader import audit
from volumes import BLOCK, MIB, KernelLog, direct_read, direct_write, drop_cache, run, wait_until

PER_NUGGET = 8
NUGGETS = 32
FLAKES = NUGGETS * PER_NUGGET
SECTORS = BLOCK // 512
# A job takes one step, and then rests for half a minute or more.
CRAWL = "background_kibps:1"
F_SET_RW_HINT = 1036


def nugget(number):
    return range(number * PER_NUGGET, (number + 1) * PER_NUGGET)


def holding(crypt, flakes=range(FLAKES)):
    return dict.fromkeys(flakes, crypt)


class Box:
    """Counts in flakes. Whatever it lacks is the volume's."""

    def __init__(self, new_volume, *format_options, flakes=FLAKES, **more):
        geometry = ("--size", flakes * BLOCK, "--nugget-flakes", PER_NUGGET)
        self.volume = new_volume(*geometry, *format_options, **{"size": 8 * MIB} | more)
        self.volume.with_discards().open()
        self.data = bytearray(self.volume.size)

    def __getattr__(self, name):
        return getattr(self.volume, name)

    def put(self, flakes=range(FLAKES), hint=0):
        data = os.urandom(len(flakes) * BLOCK)
        descriptor = os.open(self.path, os.O_WRONLY | os.O_DIRECT)
        try:
            fcntl.fcntl(descriptor, F_SET_RW_HINT, struct.pack("Q", hint))
            with mmap.mmap(-1, len(data)) as buffer:
                buffer[:] = data
                assert os.pwritev(descriptor, [buffer], flakes.start * BLOCK) == len(data)
        finally:
            os.close(descriptor)
        self.data[flakes.start * BLOCK : flakes.stop * BLOCK] = data
        return self

    def get(self, flakes=range(FLAKES)):
        start, end = flakes.start * BLOCK, flakes.stop * BLOCK
        assert self.read(start, end - start) == self.data[start:end]

    def trim(self, flakes):
        """The drive keeps the ciphertext, so that only the module can have erased it."""
        self.drive.refuse_discards()
        self.discard(flakes.start * BLOCK, len(flakes) * BLOCK)
        self.data[flakes.start * BLOCK : flakes.stop * BLOCK] = bytes(len(flakes) * BLOCK)

    def order(self, *messages):
        """Sends each, and waits for the work that it starts."""
        for message in messages:
            self.message(message)
            self.wait_for_jobs()

    def pin(self, flakes, crypt=None):
        where = f"{flakes.start * SECTORS} {len(flakes) * SECTORS}"
        self.message(f"pin {where} {crypt}" if crypt else f"unpin {where}")

    def pins(self):
        lines = [line.split() for line in self.message("pins").splitlines() if line]
        return [
            (range(int(first) // SECTORS, (int(first) + int(count)) // SECTORS), crypt)
            for first, count, crypt in lines
        ]

    def progress(self):
        line = self.mapped.status()
        job, done, total = re.search(r" job=(\w+) progress=(\d+)/(\d+)", line).groups()
        return job, int(done), int(total)

    def stop_midway(self, message, job):
        """Leaves the job that `message` starts resting, with some of its work done."""
        self.reload(CRAWL)
        self.message(message)
        wait_until(lambda: self.progress()[1], f"job {job} to start")
        name, done, total = self.progress()
        assert name == job and done < total

    def refuses(self, message, error, cause):
        with self.image() as image:
            before = image.state
        with KernelLog() as log:
            assert self.denial(message) == error
        assert cause in log.text
        with self.image() as image:
            assert image.state == before

    @contextlib.contextmanager
    def image(self):
        """The independent reader's view, while the volume stands still."""
        self.mapped.suspend()
        try:
            drop_cache(self.device)
            with reader.Image(self.device, self.key) as image:
                yield image
        finally:
            self.mapped.resume()

    def crypts(self, side=None):
        """Each written flake's crypt, once the reader has confirmed its data and the status."""
        with self.image() as image:
            assert audit.problems(image) == []
            every = [flake for number in (0, 1) for flake in image.flakes(number)]
            assert self.flakes() == Counter(flake.crypt for flake in every)
            assert image.read(side=side) == self.data
            return {flake.index: flake.crypt for flake in image.flakes(side)}

    def ciphertexts(self, side=None):
        with self.image() as image:
            return {image.ciphertext(flake) for flake in image.flakes(side)}

    def remnants(self, ciphertexts):
        """How many of them are anywhere on the drive."""
        with self.image():
            drive = direct_read(self.device, 0, 8 * MIB)
        blocks = (drive[offset : offset + BLOCK] for offset in range(0, len(drive), BLOCK))
        return len(ciphertexts.intersection(blocks))

    def damage(self, flakes, side=None):
        with self.image() as image:
            for index in flakes:
                direct_write(self.device, image.flake(index, side).offset, os.urandom(BLOCK))


class Layer:
    """A mapping between a volume and its drive, whose table a test can change."""

    def __init__(self, drive, cleanup):
        self.drive = drive
        self.name = f"layer-{drive.file.name}"
        self.path = f"/dev/mapper/{self.name}"
        run("dmsetup", "create", self.name, stdin=self._line("linear {} {}", 0, drive.size))
        cleanup.callback(run, "dmsetup", "remove", "--retry", self.name)

    def _line(self, target, start, end):
        arguments = target.format(self.drive.path, start // 512)
        return f"{start // 512} {(end - start) // 512} {arguments}\n" if start < end else ""

    def set(self, target="linear {} {}", start=0, end=None):
        """Between those bytes uses `target`, with the drive and an offset in its braces."""
        end = end or self.drive.size
        table = self._line("linear {} {}", 0, start) + self._line(target, start, end)
        table += self._line("linear {} {}", end, self.drive.size)
        run("dmsetup", "reload", self.name, stdin=table)
        run("dmsetup", "resume", self.name)
