# SPDX-License-Identifier: GPL-2.0
"""Random I/O against a model, with reloads, reopens and switches in between and on top."""

import errno
import os
import random
import subprocess
import time
from collections import Counter

import pytest
from volumes import MIB

from lab import SCALE

OPERATIONS = 3000 if os.environ.get("STRONGBOX_GUEST") == "uml" else 1200
SMALLEST_CACHE = "cache_kib:16"
CRYPTS = ["chacha20", "chacha12", "chacha8", "aes256-xts", "aes128-ctr", "salsa12"]
MIRROR_DENIALS = (errno.EEXIST, errno.EBUSY, errno.ENOENT, errno.EPERM)

SHAPES = {
    "default": ((), (), 96),
    "smallest": (("--spares", 1, "--sector-size", 4096), (SMALLEST_CACHE,), 12),
    "trims": (("--spares", 4, "--nugget-flakes", 16, "--free-slots", 2), ("seal:flush",), 12),
    "format-1": (("--spares", 4), (), 12),
    "small-flakes": (("--flake-size", 512, "--nugget-flakes", 32), (SMALLEST_CACHE,), 6),
    "one-flake-nuggets": (("--nugget-flakes", 1), ("seal:0",), 20),
    "wide": (("--crypt", "freestyle-min", "--flake-size", 1024, "--spares", 3), (), 2),
}


class Model:
    def __init__(self, volume, directory, seed):
        self.volume = volume
        self.file = directory / "model"
        self.random = random.Random(seed)
        self.totals = Counter()

    def run(self, threads, meanwhile=None, operations=OPERATIONS):
        """Gives the number of written flakes."""
        command = ["model", self.volume.path, self.file, self.random.getrandbits(32)]
        command = [str(word) for word in (*command, operations // threads, threads)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            while meanwhile and process.poll() is None:
                meanwhile()
                time.sleep(self.random.uniform(0.01, 0.1))
            output = process.communicate()[0]
        assert process.returncode == 0, command
        return int(output)

    def tally(self):
        """Counters start again with each table, so add them up before it goes."""
        status = self.volume.status()
        assert (status["state"], status["integrity_errors"], status["bad_copies"]) == ("rw", 0, 0)
        self.totals.update({name: status[name] for name in ("merges", "folds", "commits")})

    def reload(self):
        self.tally()
        self.volume.reload(*self.volume.options)

    def reopen(self):
        self.tally()
        self.volume.reopen()

    def suspend(self):
        self.volume.mapped.suspend()
        self.volume.mapped.resume()


@pytest.mark.parametrize("shape", SHAPES)
def test_io_matches_the_model(new_volume, tmp_path, shape):
    format_options, options, mib = SHAPES[shape]
    version = 1 if shape == "format-1" else 2
    volume = new_volume(*format_options, "--size", f"{mib}M", size=128 * MIB, version=version)
    if shape != "trims":
        volume.drive.refuse_discards()
    model = Model(volume.open("allow_discards", *options), tmp_path, shape)

    def disturb():
        model.random.choice([model.reload, model.suspend, volume.flush, volume.status])()

    for _ in range(SCALE):
        for threads, meanwhile in (1, None), (6, disturb), (12, None):
            written = model.run(threads, meanwhile)
            assert sum(volume.flakes().values()) == written
            model.reopen()
    assert model.run(1, operations=0) == written
    assert model.totals["merges"] and model.totals["folds"]


@pytest.mark.parametrize(
    "spares", [pytest.param(1, marks=pytest.mark.guests("uml", "uml-debug")), 8]
)
def test_io_matches_the_model_while_crypts_switch(new_volume, tmp_path, spares):
    volume = new_volume("--size", "8M", "--nugget-flakes", 32, "--spares", spares)
    model = Model(volume.open(SMALLEST_CACHE, "allow_discards"), tmp_path, spares)
    choose = model.random.choice
    accepted = set()

    def some_range():
        first = model.random.randrange(volume.size // 4096 - 200)
        return 8 * first, 8 * model.random.randrange(1, 200)

    def switch():
        for words in model.random.sample(
            [
                ("crypt", choose(CRYPTS)),
                ("forward", choose(["off", "write", "read", "reread"])),
                ("converge", choose(["start", "start", "stop"])),
                ("pin", *some_range(), choose(CRYPTS)),
                ("unpin", *some_range()),
                ("scrub", "start"),
                ("mirror", "add", choose(CRYPTS)),
                ("mirror", "use", choose([0, 1])),
                ("mirror", "drop", choose([0, 1])),
            ],
            k=3,
        ):
            error = volume.denial(*words)
            # Only a mirror's state can be reason to refuse.
            assert not error or (words[0] == "mirror" and error in MIRROR_DENIALS), words
            if not error:
                accepted.add(words[1] if words[0] == "mirror" else words[0])
        if model.random.random() < 0.1:
            model.reload()

    rounds = 0
    while rounds < 3 * SCALE or len(accepted) < 9:
        rounds += 1
        written = model.run(6, switch)
        model.reopen()
        volume.wait_for_jobs()
        sides = [side[0] for side in volume.status()["sides"].split(",")]
        assert sum(volume.flakes().values()) == written * len(sides)
        for side in sides:
            volume.message("mirror", "use", side)
            assert model.run(1, operations=0) == written
    assert model.totals["merges"] and model.totals["folds"]
