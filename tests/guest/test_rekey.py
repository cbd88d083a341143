# SPDX-License-Identifier: GPL-2.0
"""A new master key for an open volume, through the target's messages."""

import errno
import hashlib
import itertools
import os
import threading

import pytest
import reader
from faults.drive import FOREVER, FaultyDrive
from faults.rig import Rig, succeeds
from switching import CRAWL, FLAKES, Box, Layer, holding, nugget
from volumes import BLOCK, MIB, direct_read, direct_write, error_of, run, wait_until


def start(box):
    """Gives the old key."""
    old, new = box.key, os.urandom(32)
    box.message("rekey start", new.hex())
    box.volume.key = new
    box.key_file.write_bytes(new)
    return old


def reach(box, phase):
    wait_until(lambda: box.status()["rekey"] == phase, f"the rekey to be at {phase}")


def rekey(box):
    old = start(box)
    reach(box, "-")
    return old


def leftovers(box):
    """What the current key made: ciphertexts, and the tags in their records."""
    with box.image() as image:
        flakes = [flake for side in (0, 1) for flake in image.flakes(side)]
        return {image.ciphertext(flake) for flake in flakes} | {flake.tag for flake in flakes}


def found(box, needles):
    with box.image():
        drive = direct_read(box.device, 0, box.drive.size)
    blocks = (drive[at : at + BLOCK] for at in range(0, len(drive), BLOCK))
    drive = b"".join(block for block in blocks if any(block[:64]) or block != bytes(BLOCK))
    return [needle for needle in needles if needle in drive]


def assert_only_the_new_key_is_left(box):
    with box.image() as image:
        assert not image.keys.old
        assert image.state.rekeys == image.superblock.rekeys
        parity = image.keys.parity
        assert {flake.parity for side in (0, 1) for flake in image.flakes(side)} == {parity}
        assert {block.hash[15] >> 7 for block in image.blocks() if block.hash} == {parity}


@pytest.mark.parametrize("flakes", [3, FLAKES])
@pytest.mark.parametrize("options", [(), ("--allow-crypts", "freestyle-min")])
def test_nothing_of_the_old_key_stays_on_the_drive(new_volume, options, flakes):
    box = Box(new_volume, *options)
    old = set()
    for step in ("fold", "fold", "seal"):
        box.put(range(flakes)).message(step)
        old |= leftovers(box)
    box.trim(range(1, 2) if flakes < FLAKES else range(5, 30))
    assert found(box, old)

    old_key = rekey(box)

    assert not found(box, old)
    assert_only_the_new_key_is_left(box)
    assert set(box.crypts().values()) == {"chacha20"}
    box.reopen()
    box.get()
    box.close()
    box.volume.key = old_key
    assert error_of(box.open) == errno.EKEYREJECTED


def test_the_old_superblock_and_key_open_nothing(new_volume):
    box = Box(new_volume).put()
    superblock = box.drive.read(0, BLOCK)
    box.reload(CRAWL)
    old_key = start(box)
    box.reload()
    reach(box, "-")
    box.close()

    for address in (0, 15):
        box.drive.write(address * BLOCK, superblock)
    box.volume.key = old_key
    assert error_of(box.open) == errno.EUCLEAN
    with pytest.raises(reader.Damaged):
        reader.Image(box.drive.file, old_key)


def test_nodes_with_no_flakes_below_them_are_renewed(new_volume):
    box = Box(new_volume, flakes=200 * 8, size=16 * MIB)
    box.put(nugget(150)).put(nugget(70)).put(nugget(0)).message("fold")
    box.trim(nugget(150))
    box.message("fold")
    rekey(box)
    assert_only_the_new_key_is_left(box)


def test_flakes_keep_their_crypts_pins_and_hints_on_both_sides(new_volume):
    box = Box(new_volume, "--allow-crypts", "freestyle-min", flakes=64, size=16 * MIB)
    box.put(range(64)).order("forward off", "crypt aegis256x2", "hint 5 aes256-xts")
    box.put(nugget(1)).put(nugget(2), hint=5)
    box.pin(nugget(3), "freestyle-min")
    box.order("mirror add chacha12-nh")
    before = [box.crypts(side) for side in (0, 1)]

    rekey(box)

    assert [box.crypts(side) for side in (0, 1)] == before
    assert_only_the_new_key_is_left(box)
    with box.image() as image:
        assert [flake.index for flake in image.flakes() if flake.hinted] == list(nugget(2))


def test_it_goes_on_after_a_reopening_a_reload_and_a_key_wipe(new_volume, tmp_path):
    box = Box(new_volume).put()
    box.reload(CRAWL)
    start(box)
    wait_until(lambda: box.progress()[1], "the rekey to start")
    box.reopen()
    box.mapped.suspend()
    box.message("key wipe")
    box.message("key set", box.key.hex())
    box.mapped.resume()

    assert box.status()["rekey"] == "sweeping"
    with box.image() as image:
        assert {flake.parity for flake in image.flakes()} == {0, 1}
    assert box.crypts() == holding("chacha20")
    box.get()
    box.close()
    run("strongbox", "export", box.device, tmp_path / "plain", "--counter", "none",
        "--volume-key-file", box.key_file)  # fmt: skip
    assert (tmp_path / "plain").read_bytes() == box.data

    box.open(read_only=True)
    box.get()
    box.reload()
    reach(box, "-")
    assert_only_the_new_key_is_left(box)


def test_it_may_end_between_the_loading_of_a_table_and_its_resume(new_volume):
    box = Box(new_volume).put()
    box.damage([9])
    start(box)
    reach(box, "waiting")
    box.load_table()
    box.put(range(9, 10)).message("rekey continue")
    reach(box, "-")
    box.mapped.resume()
    assert box.status()["rekey"] == "-"
    rekey(box)
    box.get()


def test_the_counter_goes_on_through_each_rekey(new_volume, new_drive):
    box = Box(new_volume, counter=f"dev:0:{new_drive(MIB).path}").put()
    box.close()
    image, first_key = box.drive.image(), box.key
    box.open()
    for count in (1, 2, 3):
        rekey(box)
        box.reopen()
        assert box.status()["rekeys"] == count
        box.get()
    box.close()

    box.drive.write(0, image)
    box.volume.key = first_key
    assert error_of(box.open) == errno.ESTALE


def test_under_a_verifying_load(new_volume):
    volume = new_volume("--size", "24M", "--nugget-flakes", 32).open()
    volume.write(0, bytes(volume.size))
    stop, failures = threading.Event(), []

    def load(part):
        known = {}
        while not stop.is_set():
            flake = int.from_bytes(os.urandom(2), "little") % (volume.size // BLOCK // 3) * 3 + part
            if volume.read(flake * BLOCK, BLOCK) != known.get(flake, bytes(BLOCK)):
                failures.append(flake)
            known[flake] = hashlib.shake_128(os.urandom(8)).digest(BLOCK)
            volume.write(flake * BLOCK, known[flake])
        failures.extend(f for f, data in known.items() if volume.read(f * BLOCK, BLOCK) != data)
        done.append(len(known))

    done = []
    threads = [threading.Thread(target=load, args=(part,)) for part in range(3)]
    for thread in threads:
        thread.start()
    try:
        for _ in range(2):
            volume.key = os.urandom(32)
            volume.message("rekey start", volume.key.hex())
            reach(volume, "-")
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert not failures and len(done) == 3 and all(done)
    status = volume.status()
    assert (status["integrity_errors"], status["job_errors"], status["rekeys"]) == (0, 0, 2)


@pytest.mark.parametrize("kind", ["flake", "leaf", pytest.param("node", marks=pytest.mark.slow)])
def test_what_cannot_be_read_for_a_while_keeps_the_old_key(new_volume, kind):
    box = Box(new_volume, flakes=80 * 8).put(range(80 * 8))
    box.message("fold")
    with box.image() as image:
        blocks = [block for block in image.blocks() if block.kind == kind]
        offsets = [at * BLOCK for at in blocks[0].addresses] if blocks else [image.flake(9).offset]
    box.close()
    saved = {offset: direct_read(box.device, offset, BLOCK) for offset in offsets}
    for offset in offsets:
        direct_write(box.device, offset, os.urandom(BLOCK))
    box.open()

    start(box)
    reach(box, "waiting")
    box.wait_for_jobs()
    assert box.denial("rekey start", os.urandom(32).hex()) == errno.EBUSY
    box.reopen()
    box.wait_for_jobs()
    assert box.status()["rekey"] == "waiting"

    for offset, data in saved.items():
        direct_write(box.device, offset, data)
    box.message("rekey continue")
    reach(box, "-")
    box.reopen()
    box.get(range(80 * 8))
    assert_only_the_new_key_is_left(box)


def test_lasting_damage_holds_up_no_erasure_and_ends_with_a_rewrite(new_volume):
    box = Box(new_volume).put()
    old = box.ciphertexts()
    box.damage([9])
    start(box)
    reach(box, "waiting")
    assert box.remnants(old) == 0

    box.put(range(9, 10))
    box.message("rekey continue")
    reach(box, "-")
    box.get()
    assert_only_the_new_key_is_left(box)


def test_records_of_flakes_that_are_discarded_meanwhile_go_too(new_volume):
    box = Box(new_volume).put()
    old = leftovers(box)
    box.reload(CRAWL)
    start(box)
    last = nugget(31)
    box.put(last[:1]).message("fold")
    box.trim(last[1:])
    box.reload()
    reach(box, "-")
    assert not found(box, old)


@pytest.fixture
def on_faulty(new_volume, new_drive, cleanup):
    faulty = FaultyDrive(new_drive(8 * MIB))
    cleanup.callback(faulty.remove)
    return Box(new_volume, device=faulty.path).put(), faulty


def hurry_to(box, phase):
    """Each message cuts short the rest that follows an error."""
    wait_until(lambda: box.status()["rekey"] == phase or box.denial("forward write"), phase)


def test_a_slot_that_refuses_erasing_is_all_that_is_left(on_faulty):
    box, faulty = on_faulty
    old = box.ciphertexts()
    with box.image() as image:
        faulty.make_unwritable(image.flake(9).offset)
    box.discard(0, box.size)
    start(box)
    hurry_to(box, "-")
    assert box.status()["job_skips"] == 1
    assert box.remnants(old) <= 1


def test_it_waits_for_a_dropped_side_to_be_erased(on_faulty):
    box, faulty = on_faulty
    box.order("mirror add chacha12")
    old = box.ciphertexts(1)
    with box.image() as image:
        faulty.make_unwritable(image.flake(1, 1).offset)
    box.message("mirror drop 1")
    start(box)
    reach(box, "waiting")

    faulty.heal()
    box.message("rekey continue")
    reach(box, "-")
    assert box.remnants(old) == 0


def test_refusals_change_nothing(new_volume):
    box = Box(new_volume).put()
    box.refuses(f"rekey start {box.key.hex()}", errno.EEXIST, "the volume's key already")
    box.refuses("rekey start 1234", errno.EINVAL, "64 hex digits")
    box.refuses("rekey start :32:logon:absent", errno.ENOKEY, "not in the keyring")
    box.load_table()
    assert box.denial("rekey start", os.urandom(32).hex()) == errno.EBUSY
    box.mapped.resume()
    assert box.status()["rekeys"] == 0

    box.reload(CRAWL)
    old_key = start(box)
    assert box.denial("rekey start", box.key.hex()) == 0
    assert box.denial("rekey start", old_key.hex()) == errno.EBUSY
    box.get()

    released = Box(new_volume, version=1)
    released.refuses(f"rekey start {os.urandom(32).hex()}", errno.EOPNOTSUPP, "format 1")


def test_it_never_overwrites_the_only_copy_of_the_superblock(new_volume, new_drive, cleanup):
    layer = Layer(new_drive(8 * MIB), cleanup)
    box = Box(new_volume, device=layer.path).put()
    box.flush()
    layer.set("error", 15 * BLOCK, 16 * BLOCK)
    assert box.denial("rekey start", os.urandom(32).hex()) == errno.EIO
    box.put(nugget(0)).reopen()
    box.get()

    layer.set()
    rekey(box)
    box.reopen()
    box.get()


@pytest.mark.parametrize("cut", [False, True])
@pytest.mark.parametrize("how", ["lost", "torn", "landed"])
def test_the_drive_fails_from_each_write_of_the_switch_on(new_drive, cleanup, how, cut):
    """Flushed data survives under whichever key the superblock ends up with."""
    rig = Rig(new_drive, cleanup, nuggets=8, drive_size=3 * MIB, counter=True).open()
    rig.fill()
    rig.close()
    snapshot, outcomes = rig.snapshot(), set()
    rig.next_key = os.urandom(32)
    for skip in itertools.count():
        rig.restore(snapshot)
        rig.open(CRAWL)
        rig.faulty.fail("wf", skip, FOREVER, how)
        worked = succeeds(rig.message, f"rekey start {rig.next_key.hex()}")
        begun = rig.status()["rekeys"]
        if not cut:
            rig.faulty.end_outage()
            rig.ledger.fragile = True
            assert rig.flush() or rig.flush()
            assert rig.key == (rig.next_key if begun else rig.first_key)
        rig.close()
        rig.faulty.heal()
        rig.open()
        assert rig.read(0, rig.flakes)
        assert rig.key == rig.next_key or not worked
        outcomes.add((worked, begun))
        rig.close()
        if worked:
            break
    assert outcomes == {(False, 0), (False, 1), (True, 1)}
