# SPDX-License-Identifier: GPL-2.0
"""One history of a volume under ext4. As on any drive, ext4 may need a new mount after errors."""

import ctypes
import errno
import fcntl
import os
from random import Random

from volumes import BLKFLSBUF, KIB, MIB, run

from . import SEED
from .formats import FORMATS
from .history import MIRRORED, History
from .outage import areas
from .rig import FAILURES, Rig, succeeds

WAIT_BEFORE = 1


def _call(name, *arguments):
    """Far quicker than the programs of the same names."""
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def forget_write_errors(descriptor):
    """The next fsync of a device would report those of its page cache, whatever the flush gave."""
    nothing = ctypes.c_long(0)
    succeeds(_call, "sync_file_range", descriptor, nothing, nothing, WAIT_BEFORE, errors=FAILURES)


def save(path, data, offset=0):
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT)
    try:
        while data:
            done = os.pwrite(descriptor, data, offset)
            data, offset = data[done:], offset + done
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def load(path):
    """From the volume, not from the page cache."""
    with path.open("rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return file.read()


class Ext4Stage:
    def __init__(self, new_drive, cleanup, layout, form):
        self.layout = layout
        self.rig = rig = Rig(new_drive, cleanup, flake_size=KIB, nugget_flakes=32, nuggets=80,
                             drive_size=10 * MIB, counter=True, **FORMATS[form]).open()  # fmt: skip
        self.root = rig.drive.file.parent / "mount"
        self.root.mkdir()
        cleanup.callback(self.unmount)
        rig.message("forward off")
        if layout == "mirror":
            rig.message(f"mirror add {MIRRORED}")
        run("mkfs.ext4", "-q", "-b", KIB, "-N", 256, "-J", "size=1", "-E", "lazy_itable_init=0",
            rig.mapped.path)  # fmt: skip
        random = Random(SEED)
        self.files = {f"old{n}": random.randbytes(random.randrange(1, 20 * KIB)) for n in range(12)}
        self.mount()
        for name, data in self.files.items():
            save(self.root / name, data)
        self.unmount()
        rig.wait_for_jobs()
        assert rig.order("fold")
        rig.close()
        self.parts = areas(rig)
        self.starts = [(rig.snapshot(), [{}] * len(self.parts["region"]))]

    def mount(self):
        _call("mount", self.rig.mapped.path.encode(), bytes(self.root), b"ext4", 0,
              b"errors=remount-ro,discard")  # fmt: skip

    def unmount(self):
        if self.root.is_mount():
            _call("umount", bytes(self.root))
            forget_write_errors(self.rig.descriptor)


class Ext4History(History):
    def live(self):
        rig, stage = self.rig, self.stage
        # What each file holds, for as long as that is certain.
        self.synced = dict(stage.files)
        rig.restore(self.snapshot)
        rig.open(*self.options)
        self.outage.prepare(rig.faulty, self.random)
        stage.mount()
        assert all(self._request() for _ in range(self.random.randrange(4)))

        self.phase = "during the outage"
        self._suffer()
        self.phase = "after the power cut" if self.outage.cut else "after the outage"
        if self.outage.cut:
            self._lose_power()
        else:
            stage.unmount()
            rig.flush_after_outage()
            assert self.outage.may_lose_writes or not rig.lost_flakes(), "writes were given up"
            self.counts["lost_writes"] += bool(rig.lost_flakes())
            fcntl.ioctl(rig.descriptor, BLKFLSBUF)
        rig.faulty.slow_down(0)
        self._check_files()
        self._end_job()
        assert rig.scrub() == set(), "scrub finds damage"
        status = rig.status()
        assert status["sides"] == ",".join(f"{s}:{c}:live" for s, c in self._sides().items())
        assert rig.flush(), "a flush fails on a sound drive"
        rig.close()

        self.phase += ", once closed"
        with rig.reader() as image:
            self._audit(image)
            sides = [[flake.index for flake in image.flakes(side)] for side in self._sides()]
            assert sides[0] == sides[-1], "the sides differ"
        self.phase += " and reopened"
        rig.open()
        run("e2fsck", "-f", "-n", rig.mapped.path)
        self._check_files()
        rig.close()

    def _let_go(self):
        self.stage.unmount()

    def _count_losses(self):
        return len(self.rig.scrub())

    def _check_files(self):
        self.stage.mount()
        for name, data in self.synced.items():
            assert load(self.stage.root / name) == data, f"wrong data in {name}"
        assert all(self._request() for _ in range(2)), "a request fails on a sound drive"
        self.stage.unmount()

    def _request(self):
        # An aborted journal gives EROFS, and a directory that was read badly may give the others.
        return succeeds(self._change_a_file, errors=(*FAILURES, errno.EROFS, errno.EBADMSG))

    def _change_a_file(self):
        random, root = self.random, self.stage.root
        kind = random.choices(("create", "overwrite", "read", "remove"), (4, 4, 2, 1))[0]
        data = random.randbytes(random.randrange(1, 12 * KIB))
        if kind == "create" or len(self.synced) < 8:
            name = f"new{random.getrandbits(48)}"
            save(root / name, data)
            self.synced[name] = data
            return
        name = random.choice(sorted(self.synced))
        if kind == "read":
            assert load(root / name) == self.synced[name], f"wrong data in {name}"
            return
        old = self.synced.pop(name)
        if kind == "remove":
            (root / name).unlink()
            return
        offset = random.randrange(len(old))
        save(root / name, data, offset)
        self.synced[name] = old[:offset] + data + old[offset + len(data) :]
