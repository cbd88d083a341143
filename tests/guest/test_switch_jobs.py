# SPDX-License-Identifier: GPL-2.0
"""What all three models share: stored policy and progress, pacing, events, and a busy volume.

Times are only ever checked against lower bounds, which a slow machine cannot break.
"""

import contextlib
import errno
import os
import struct
import subprocess
import threading
import time

import pytest
import reader
from reader import audit
from switching import FLAKES, PER_NUGGET, SECTORS, Box, Layer, holding, nugget
from volumes import BLOCK, KIB, MIB, direct_write, run, wait_until

OLD, NEW = "chacha20", "aes256-ctr"
# The messages that prepare for each job, the one that starts it, and its place in the state.
JOBS = {
    "converge": ([f"crypt {NEW}"], "converge start", 80),
    "fill": ([], f"mirror add {NEW}", 88),
    "drop": ([f"mirror add {NEW}"], "mirror drop 0", 88),
    "pin": ([], f"pin 0 {FLAKES * SECTORS} {NEW}", 96),
}


@pytest.fixture
def box(new_volume):
    return Box(new_volume).put()


def test_the_policy_is_durable_when_the_message_returns(box):
    box.order("forward reread", f"mirror add {NEW}", "pin 16 8 chacha8")
    for message in ("mirror use 1", "crypt chacha12", "hint 3 salsa20"):
        box.message(message)
    # What a power cut would leave: nothing has been flushed, suspended or closed.
    with reader.Image(box.drive.file, box.key) as image:
        state = image.state
    assert (state.crypts, state.read_side, state.forward) == ([OLD, "chacha12"], 1, "reread")
    assert (state.hints, state.pins) == ({3: "salsa20"}, [(16, 8, "chacha8")])

    fields = ("crypt", "flakes", "forward", "pins", "read_side", "sides")
    before = box.status()
    assert before["unsealed"] == 0
    for again in (box.reopen, lambda: box.order("fold"), box.reload):
        again()
        assert [box.status()[field] for field in fields] == [before[field] for field in fields]


def midway(new_volume, job, **more):
    """More than one step of any job, a drop's included."""
    box = Box(new_volume, flakes=5 * FLAKES, size=20 * MIB, **more).put()
    preparation, message, _ = JOBS[job]
    box.order(*preparation)
    box.stop_midway(message, job)
    return box


@pytest.mark.parametrize("job", JOBS)
def test_a_job_resumes_where_it_was(new_volume, job):
    box = midway(new_volume, job)
    _, done, total = box.progress()
    box.close()
    with reader.Image(box.drive.file, box.key) as image:
        assert max(image.state.progress.values()) > 0
        first = image.flake(0, 1 if job in ("fill", "drop") else 0)
    assert first.crypt == NEW

    box.open(*box.options)
    wait_until(lambda: box.progress()[0] != job or box.progress()[1] > done, "the next step")
    assert box.progress()[2] in (total, 0)
    box.reload()
    box.wait_for_jobs()
    side = first.region.entry.side
    assert box.crypts(side) == holding(NEW)
    with box.image() as image:
        assert image.flake(0, side).keycount == first.keycount


def refusal(box):
    before = box.drive.image()
    result = box.create(box.table(), check=False)
    assert result.returncode and box.drive.image() == before
    return result.stderr


@pytest.mark.parametrize("job", JOBS)
def test_edited_or_stale_progress_is_refused(new_volume, new_drive, job):
    box = midway(new_volume, job, counter=f"dev:0:{new_drive(MIB).path}")
    box.message("fold")
    box.close()
    stale = box.drive.image()
    with reader.Image(box.drive.file, box.key) as image:
        stale_state = min(block.addresses[0] for block in image.blocks() if block.kind == "state")
    box.open(*box.options)
    done = struct.unpack_from("<Q", stale, stale_state * BLOCK + JOBS[job][2])[0]
    assert done
    wait_until(lambda: moved_on(box, done), "the next step")
    box.message("fold")
    box.close()
    current = box.drive.image()
    with reader.Image(box.drive.file, box.key) as image:
        commits = [c.address for c in image.commits if c.version == image.commit.version]
        copies = min(block.addresses for block in image.blocks() if block.kind == "state")

    def with_blocks(addresses, edit):
        direct_write(box.device, 0, current)
        for address in addresses:
            block = bytearray(current[address * BLOCK :][:BLOCK])
            edit(block)
            direct_write(box.device, address * BLOCK, block)
        return refusal(box)

    def claim_the_end(block):
        struct.pack_into("<Q", block, JOBS[job][2], 1 << 30)

    def put_back(block):
        assert block != stale[stale_state * BLOCK :][:BLOCK]
        block[:] = stale[stale_state * BLOCK :][:BLOCK]

    def append_a_patch(block):
        (end,) = struct.unpack_from("<Q", block, 136)
        struct.pack_into("<BxHIQ", block, 512 + end % 3584, 1, 8, JOBS[job][2], 1 << 30)
        struct.pack_into("<Q", block, 136, end + 16)

    assert os.strerror(errno.EUCLEAN) in with_blocks(copies, claim_the_end)
    assert os.strerror(errno.EUCLEAN) in with_blocks(copies, put_back)
    assert os.strerror(errno.ESTALE) in with_blocks(commits, append_a_patch)
    direct_write(box.device, 0, stale)
    assert os.strerror(errno.ESTALE) in refusal(box)

    direct_write(box.device, 0, current)
    box.open()
    box.wait_for_jobs()
    box.get()


def moved_on(box, done):
    with box.image() as image:
        return max(image.state.progress.values()) != done


@pytest.mark.parametrize("job", JOBS)
def test_a_job_obeys_the_cap_and_shows_its_progress(new_volume, job):
    box = Box(new_volume, flakes=5 * FLAKES, size=20 * MIB).put()
    preparation, message, _ = JOBS[job]
    box.order(*preparation)
    # The last step is not paid for until something follows it.
    work = 4 * MIB if job == "drop" else (FLAKES - PER_NUGGET) * BLOCK
    box.reload(f"background_kibps:{work // KIB}")
    started = time.monotonic()
    box.message(message)
    seen = []
    wait_until(lambda: seen.append(box.progress()) or seen[-1][0] != job, "the job")
    assert time.monotonic() - started > 0.95
    steps = [done for _, done, _ in seen[:-1]]
    assert steps == sorted(steps) and all(done <= total for _, done, total in seen)


def test_forward_obeys_the_cap_when_its_work_comes_a_nugget_at_a_time(box):
    box.reload(f"background_kibps:{PER_NUGGET * BLOCK // KIB}")
    box.order("forward read", f"crypt {NEW}")
    started = time.monotonic()
    for number in range(3):
        box.get(nugget(number))
        box.wait_for_jobs()
    assert time.monotonic() - started > 1.9
    assert box.flakes()[NEW] == 3 * PER_NUGGET


@contextlib.contextmanager
def repeating(action):
    stop = threading.Event()

    def loop():
        while not stop.wait(0.02):
            action()

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_a_job_rests_while_the_user_is_busy(new_volume, new_drive, cleanup):
    delay, steps = 0.25, 4
    layer = Layer(new_drive(8 * MIB), cleanup)
    box = Box(new_volume, "--spares", 2 * steps, device=layer.path).put(range(steps * PER_NUGGET))
    box.order(f"crypt {NEW}")
    # A step is then one delayed read and little else. The user's reads never reach the drive.
    layer.set(f"delay {{0}} {{1}} {delay * 1000:.0f} {{0}} {{1}} 0")
    with repeating(lambda: box.get(range(FLAKES - 1, FLAKES))):
        started = time.monotonic()
        box.message("converge start")
        wait_until(lambda: box.progress()[0] != "converge", "the sweep")
        elapsed = time.monotonic() - started
    # A fifth of the time is the job's, but a starved user may miss a step.
    assert elapsed > 3 * steps * delay
    assert box.flakes() == {NEW: steps * PER_NUGGET}


def events(box):
    return int(run("dmsetup", "info", "-c", "--noheadings", "-o", "events", box.name).stdout)


@pytest.mark.parametrize("job", JOBS)
def test_the_end_of_a_job_raises_an_event(box, job):
    preparation, message, _ = JOBS[job]
    box.order(*preparation)
    box.reload("background_kibps:1024")
    before = events(box)
    box.message(message)
    wait_until(lambda: events(box) > before, "the message's event")
    # As a monitor would: this hangs unless an event follows the last look that found a job.
    while True:
        number = events(box)
        if box.status()["job"] == "none":
            break
        run("dmsetup", "wait", box.name, number)


ON_TWO_CPUS = pytest.param(
    "ext4", marks=[pytest.mark.guests("debian"), pytest.mark.slow], id="two CPUs"
)


@pytest.mark.parametrize("kind", ["ext4", "f2fs", ON_TWO_CPUS])
def test_every_model_under_a_mounted_and_busy_filesystem(new_volume, tmp_path, kind):
    volume = new_volume("--size", "64M", "--nugget-flakes", 32, size=176 * MIB).open()
    run(f"mkfs.{kind}", "-q", volume.path)
    point, stop = tmp_path / "mount", tmp_path / "stop"
    point.mkdir()
    fio = (
        f"fio --name=load --directory={point} --size=1M --rw=randwrite --bsrange=4k-64k --direct=1"
        " --ioengine=libaio --iodepth=4 --fsync=16 --verify=crc32c --verify_state_save=0"
        " --randseed=$((++seed)) --output=/dev/null"
    )
    with volume.mounted(point):
        kept = os.urandom(MIB)
        (point / "kept").write_bytes(kept)
        os.sync()
        loop = f"until [ -e {stop} ]; do {fio} || exit; done"
        with subprocess.Popen(["bash", "-c", loop]) as load:
            try:
                for words in (
                    ("switch", "aes128-ctr", "--forward", "read"),
                    ("pin", NEW, "--offset", "1M", "--size", "31M", "--wait"),
                    ("mirror add", "chacha12", "--wait"),
                    ("mirror use", 1),
                    ("switch", "chacha8", "--converge", "--wait"),
                    ("mirror drop", 0, "--wait"),
                ):
                    written = volume.status()["user_blocks"] + 64
                    wait_until(
                        lambda: load.poll() or volume.status()["user_blocks"] > written,  # noqa: B023
                        "the load",
                    )
                    run("strongbox", *words[0].split(), volume.name, *words[1:])
            finally:
                stop.touch()
        assert load.returncode == 0
    with volume.mounted(point):
        assert (point / "kept").read_bytes() == kept
    run(f"fsck.{kind}", *(["-fn"] if kind == "ext4" else ["--dry-run"]), volume.path)
    volume.wait_for_jobs()
    assert volume.status()["integrity_errors"] == volume.status()["job_errors"] == 0
    volume.close()

    with reader.Image(volume.drive.file, volume.key) as image:
        assert audit.problems(image) == []
        for flake in image.flakes():
            assert flake.crypt == (NEW if MIB <= flake.index * BLOCK < 32 * MIB else "chacha8")
