# SPDX-License-Identifier: GPL-2.0
"""Changed and restored drives on each kind of counter, and the overrides that accept them."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from bound import NEW, NEWER, NO_COUNTER, OLD, ROLLED_BACK
from volumes import BLOCK, error_of, run


def fails_to_read(volume):
    with pytest.raises(OSError, match=os.strerror(errno.EILSEQ)):
        volume.read(0, BLOCK)
    assert volume.status()["integrity_errors"]


def folded(volume, data):
    """Leaves the volume closed, with the flake's record in the tree. Gives its region.

    The first nugget's home is from `body` to `leaves`, where its leaf's two slots follow.
    """
    volume.open().put(data)
    volume.message("fold")
    volume.close()
    return volume.dump()["state"]["regions"][0]


def damage(volume, start, end):
    blocks = [block for block in volume.disk.medium if start <= block < end]
    assert blocks
    for block in blocks:
        volume.disk.flip(block, 8)


def commits(volume):
    """The commit blocks by slot."""
    return {n: data for n, data in volume.disk.medium.items() if data.startswith(b"SBXCOMIT")}


def test_data_changed_while_open_fails_its_read(bound):
    region = folded(bound, NEW)
    assert bound.open().read(0, BLOCK) == NEW
    damage(bound, region["body"], region["leaves"])
    fails_to_read(bound)


def test_metadata_changed_while_open_fails_the_read_that_needs_it(bound):
    region = folded(bound, NEW)
    bound.open()
    damage(bound, region["leaves"], region["leaves"] + 2)
    fails_to_read(bound)


def test_a_rollback_while_open_never_shows_the_old_data(bound):
    old = bound.store(OLD)
    bound.open().seal(NEW)
    bound.disk.restore(old)
    fails_to_read(bound)
    bound.close()
    bound.refuses(ROLLED_BACK, "rolled back")


def test_a_refused_resume_names_its_cause(bound):
    old, counter = bound.store(OLD), bound.hardware.save()
    version = bound.dump()["commit"]["version"]
    new = bound.store(NEW)
    newer = bound.dump()["commit"]["version"]
    run("dmsetup", "create", bound.name, "--notable")
    run("dmsetup", "load", bound.name, stdin=bound.table())

    def cause_of_refusal():
        run("dmsetup", "resume", bound.name, check=False)
        return bound.message("refusal").split()[:3]

    latest = bound.hardware.save()
    bound.disk.restore(old)
    assert cause_of_refusal() == ["rollback", f"version={version}", f"counter={newer}"]
    bound.disk.restore(new)
    bound.hardware.restore(counter)
    assert cause_of_refusal() == ["counter_behind", f"version={newer}", f"counter={version}"]
    bound.hardware.restore(latest)
    assert cause_of_refusal() == ["none", "version=0", "counter=0"]
    assert bound.status()["state"] == "rw"


def test_a_rollback_while_closed_is_refused(bound):
    formatted, old, new = bound.disk.save(), bound.store(OLD), bound.store(NEW)
    ring = commits(bound)
    old_ring_on_new_data = new | {slot: old.get(slot, bytes(BLOCK)) for slot in ring}
    for image in (formatted, old, old_ring_on_new_data):
        bound.disk.restore(image)
        bound.refuses(ROLLED_BACK, "--accept-rollback")
    bound.refuses(ROLLED_BACK, "--accept-rollback", read_only=True)

    bound.disk.restore(old | ring)
    fails_to_read(bound.open(read_only=True))
    bound.close()
    bound.disk.restore(new)
    assert bound.load() == NEW


def test_changes_while_closed_are_refused_or_fail_the_read(bound):
    region = folded(bound, NEW)
    home, leaf = region["body"], region["leaves"]
    image, ring = bound.disk.save(), commits(bound)
    for start, end in ((0, 16), (16, max(ring) + 1), (max(ring) + 1, home)):
        damage(bound, start, end)
        bound.refuses(errno.EUCLEAN, "amaged")
        bound.disk.restore(image)
    for start, end in ((leaf, leaf + 2), (home, leaf)):
        damage(bound, start, end)
        fails_to_read(bound.open(read_only=True))
        bound.close()
        bound.disk.restore(image)


def test_destroying_the_sealed_commit_does_not_bring_back_the_one_before(bound):
    bound.store(OLD)
    bound.open()
    before = commits(bound)
    bound.seal(NEW)
    bound.close()
    for slot, data in commits(bound).items():
        if data != before.get(slot):
            bound.disk.flip(slot)
    bound.refuses(ROLLED_BACK, "rolled back")


@pytest.mark.parametrize("where", ["in place", "elsewhere"])
def test_an_image_from_before_a_rebind_is_refused(bound, where):
    former, image = bound.counter, bound.store(OLD)
    if where == "elsewhere":
        bound.counter = bound.hardware.place()
    bound.tool("recover", "--rebind", bound.counter)
    assert bound.load() == OLD
    bound.disk.restore(image)
    bound.refuses(NO_COUNTER, "another")
    if where == "elsewhere":
        bound.counter = former
        bound.refuses(NO_COUNTER, "--rebind")


def test_an_image_from_before_a_reformat_is_refused(bound):
    """Even with the same master key and the same place."""
    image = bound.store(OLD)
    bound.tool("format", "--no-keyslots", "--counter", bound.counter)
    assert bound.load() == bytes(BLOCK)
    bound.disk.restore(image)
    bound.refuses(NO_COUNTER, "another volume or binding")


def test_an_image_from_a_time_with_no_counter_is_refused(bind, hardware):
    volume = bind(hardware, "none")
    image = volume.store(OLD)
    volume.counter = hardware.place()
    volume.tool("recover", "--rebind", volume.counter)
    volume.store(NEW)
    spec, volume.counter = volume.counter, "none"
    volume.refuses(NO_COUNTER, "bound to another counter")
    volume.counter = spec
    volume.disk.restore(image)
    volume.refuses(NO_COUNTER, "bound to another counter")


def test_an_override_accepts_one_rollback_and_no_second(bound):
    # An override may name any commit of the ring, so this image is from before that one.
    other = bound.store(NEW)
    backup = bound.store(OLD)
    name = bound.dump()["commit"]["name"]
    latest = bound.store(NEWER)
    counter = bound.dump()["commit"]["version"]
    override = f"accept_rollback:{name}:{counter}"

    bound.disk.restore(other)
    bound.refuses(ROLLED_BACK, "rolled back", override)
    bound.disk.restore(backup)
    bound.refuses(ROLLED_BACK, "rolled back", f"accept_rollback:{name}:{counter - 1}")
    assert bound.load(override) == OLD
    assert bound.load() == OLD
    for image in (backup, latest):
        bound.disk.restore(image)
        bound.refuses(ROLLED_BACK, "rolled back", override)


def test_a_restored_backup_opens_after_recover(bound):
    backup = bound.store(OLD)
    bound.store(NEW)
    bound.disk.restore(backup)
    assert bound.load("ignore_counter", read_only=True) == OLD
    bound.tool("recover", "--accept-rollback")
    assert bound.load() == OLD
    bound.disk.restore(backup)
    bound.refuses(ROLLED_BACK, "rolled back")


def test_a_rebind_override_does_nothing_a_second_time(bound):
    image = bound.store(OLD)
    name = bound.dump()["commit"]["name"]
    bound.counter = bound.hardware.place()
    bound.tool("recover", "--rebind", bound.counter)
    commit = bound.dump()["commit"]
    bound.disk.restore(image)
    override = f"rebind:{name}:{{}}:{commit['binding']['id']}"
    bound.refuses(NO_COUNTER, "another counter", override.format(commit["version"] - 2))
    # Only a new decision by the key's holder, which names the counter as it is now.
    assert bound.load(override.format(commit["version"])) == OLD


def test_a_counter_that_went_back_or_was_cleared_is_no_rollback(bound):
    fresh = bound.hardware.save()
    bound.store(NEW)
    bound.hardware.restore(fresh)
    bound.refuses(NO_COUNTER, "was reset")
    bound.hardware.clear()
    bound.refuses(NO_COUNTER, "--rebind")
    bound.tool("recover", "--rebind", bound.counter)
    assert bound.load() == NEW


def test_volumes_that_share_the_hardware_keep_their_own_counters(bind, hardware):
    volumes = [bind(hardware).open("seal:flush") for _ in range(3)]
    images = [volume.disk.save() for volume in volumes]

    def work(volume):
        for _ in range(10):
            volume.put(NEW)

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, volumes))
    for volume in volumes:
        assert volume.status()["seal_errors"] == 0
        volume.close()
    volumes[0].disk.restore(images[0])
    volumes[0].refuses(ROLLED_BACK, "rolled back")
    assert [volume.load() for volume in volumes[1:]] == [NEW, NEW]


def test_a_reload_takes_neither_an_old_image_nor_another_volume_even_with_no_counter(bind, dev):
    volume = bind(dev, "none")
    other = volume.store(OLD)
    volume.tool("format", "--no-keyslots", "--counter", "none")
    old = volume.store(OLD)
    volume.open().seal(NEW)

    volume.disk.restore(other)
    assert error_of(volume.load_table) == ROLLED_BACK
    volume.disk.restore(old)
    volume.load_table()
    assert error_of(volume.mapped.resume) == ROLLED_BACK
