# SPDX-License-Identifier: GPL-2.0
"""Blocks that refuse writes for good, but still read."""

import random

import pytest
from faults import SEED, noting, spread
from faults.rig import Rig
from reader import audit
from volumes import BLOCK, MIB, run, wait_until

RING = range(16, 80)
SUBSTITUTES = range(212, 256)


def new_rig(new_drive, cleanup, version=2):
    options = ("--free-slots", 1) if version == 2 else ()
    rig = Rig(new_drive, cleanup, *options, version=version, drive_size=8 * MIB).open()
    rig.fill()
    assert rig.flush()
    return rig


def refuse(rig, blocks):
    for block in blocks:
        rig.faulty.make_unwritable(block * BLOCK)


def all_sites(rig, kind):
    """Every address of each live block of that kind, by slot."""
    with rig.reader() as image:
        layout = image.regions[0].layout
        if kind == "leaf":
            return [[(layout.leaf_address(n, 0, s),) for s in (0, 1)] for n in range(72)]
        area = layout.node_area if kind == "node" else image.superblock.state_area
        count = area.blocks if kind == "node" else 3
        return [[area.addresses(i, slot) for slot in (0, 1)] for i in range(count)]


def plaintext(rig):
    with rig.reader() as image:
        return image.read()


def exported(rig):
    copy, output, key = (rig.drive.file.with_suffix(end) for end in (".copy", ".out", ".key"))
    copy.write_bytes(rig.drive.image())
    run("strongbox", "export", copy, output, "--volume-key-file", key, "--counter", "none")
    return output.read_bytes()


def work_without_fail(rig, rounds=3):
    """No data block is bad, so nothing at all may fail. Enough is listed to go round the spill."""
    choose = random.Random(SEED)
    for _ in range(rounds):
        for _ in range(12):
            assert all(rig.write(choose.randrange(rig.flakes - 4), 4) for _ in range(25))
            assert rig.flush()
        assert rig.order("fold")
        assert (rig.status()["state"], rig.status()["fault"]) == ("rw", "-")
        rig.reopen()
        assert rig.unreadable() == set()
    rig.close()
    with rig.reader() as image:
        assert [line for line in audit.problems(image) if "is bad" not in line] == []
        return image.blocks()


@pytest.mark.parametrize("version", [1, 2])
def test_one_copy_of_everything_is_enough(new_drive, cleanup, version):
    rig = new_rig(new_drive, cleanup, version)
    choose = random.Random(SEED)
    sites = all_sites(rig, "node") + all_sites(rig, "state")
    refuse(rig, (choose.choice(copies) for site in sites for copies in site))
    refuse(rig, (148 + slot + choose.choice([0, 32]) for slot in range(32)))
    refuse(rig, [0, *choose.sample(RING, 40)])
    assert any(block.bad for block in work_without_fail(rig))


@pytest.mark.parametrize("version", [1, 2])
def test_substitutes_take_the_blocks_that_have_no_copy_left(new_drive, cleanup, version):
    rig = new_rig(new_drive, cleanup, version)
    sites = all_sites(rig, "leaf")[::7] + all_sites(rig, "node")
    refuse(rig, (block for site in sites for copies in site for block in copies))
    moved = [block for block in work_without_fail(rig) if block.addresses[0] in SUBSTITUTES]
    assert {block.kind for block in moved} == {"leaf", "node", "spare table", "top"}
    assert exported(rig) == plaintext(rig)


@pytest.mark.parametrize("version", [1, 2])
def test_refuges_take_those_of_the_head(new_drive, cleanup, version):
    rig = new_rig(new_drive, cleanup, version)
    refuse(rig, (block for copies in all_sites(rig, "state")[0] for block in copies))
    refuse(rig, [1, *(148 + slot + copy for slot in (5, 6, 20) for copy in (0, 32))])
    assert any(block.in_refuge for block in work_without_fail(rig))


def test_a_leaf_with_nowhere_to_go_stays_in_the_list(new_drive, cleanup):
    rig = new_rig(new_drive, cleanup, version=1)
    refuse(rig, (block for site in all_sites(rig, "leaf")[::2] for (block,) in site))
    work_without_fail(rig)
    with rig.reader() as image:
        assert image.commit.list_end > image.commit.list_start


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("cached", [False, True])
def test_dozens_anywhere_fail_no_write(new_drive, cleanup, version, cached):
    """With a cache that a failed write may empty, unflushed writes can be lost, and reported."""
    rig = new_rig(new_drive, cleanup, version)
    rig.close()
    start = rig.snapshot()
    with rig.reader() as image:
        end = image.regions[0].end
    for case in spread(1000, 2):
        with noting(f"case {case}"):
            choose = random.Random(case)
            rig.restore(start)
            if cached:
                rig.faulty.cache_writes()
            refuse(rig, choose.sample(range(end), 48))
            for _ in range(3):
                rig.open()
                rig.ledger.fragile = cached
                for _ in range(20):
                    for _ in range(5):
                        assert rig.write(choose.randrange(rig.flakes - 8), choose.choice([1, 2, 8]))
                    rig.flush_after_outage()
                assert rig.unreadable() == set()
                assert rig.flush() and rig.order("fold")
                rig.ledger.fragile = False
                assert (rig.status()["state"], rig.status()["fault"]) == ("rw", "-")
                rig.close()
            with rig.reader() as image:
                assert image.state.substituted
                assert [line for line in audit.problems(image) if "is bad" not in line] == []


@pytest.mark.parametrize("flake_size", [512, 4096])
def test_a_substitute_lasts_through_a_reload_and_a_power_cut(new_drive, cleanup, flake_size):
    rig = Rig(new_drive, cleanup, flake_size=flake_size).open("seal:3600")
    with rig.reader() as image:
        bad, first = image.flake(1).offset, image.superblock.first_substitute
    rig.faulty.make_unwritable(bad, flake_size)
    refuse(rig, [first])
    assert rig.write(0, 4)
    rig.load("seal:3600")
    rig.mapped.resume()
    assert rig.read(0, 4) and rig.write(4) and rig.flush()
    crashed = rig.snapshot()
    rig.close()
    rig.restore(crashed)
    with rig.reader() as image:
        assert image.state.substituted == [1, bad // 512]
    assert exported(rig) == plaintext(rig)
    assert rig.open().unreadable() == set()


def test_with_no_substitute_left_a_write_fails_alone(new_drive, cleanup):
    rig = Rig(new_drive, cleanup).open()
    with rig.reader() as image:
        bad = [image.flake(flake).offset // BLOCK for flake in range(60)]
    refuse(rig, bad)
    assert [rig.write(flake) for flake in range(64)] == [True] * 44 + [False] * 16 + [True] * 4
    assert rig.flush() and rig.order("fold")
    rig.reopen()
    assert rig.write(100) and rig.unreadable() == set()


def test_a_fault_that_passes_uses_up_nothing(new_drive, cleanup):
    rig = new_rig(new_drive, cleanup)
    for count in range(1, 12):
        rig.faulty.fail("w", count=count)
        rig.write(count * 4, 4)
        rig.faulty.fail("w", count=count)
        rig.order("fold")
        rig.faulty.end_outage()
        assert rig.flush() and rig.order("fold")
    with rig.reader() as image:
        assert image.state.substituted == []
        assert audit.problems(image) == []


def test_a_fault_that_covers_the_substitutes_too_spoils_none(new_drive, cleanup):
    rig = Rig(new_drive, cleanup).open()
    rig.faulty.make_unwritable(SUBSTITUTES[0] * BLOCK, 700 * BLOCK)
    assert not rig.write(0)
    rig.faulty.heal()
    assert rig.write(0) and rig.flush()
    with rig.reader() as image:
        assert image.state.substituted == []


def test_a_commit_past_a_bad_slot_survives_an_unreadable_one(new_drive, cleanup):
    def newest():
        return max(RING, key=lambda block: rig.drive.read(block * BLOCK + 8, 8)[::-1])

    rig = Rig(new_drive, cleanup).open("seal:3600")
    rig.fill()
    assert rig.flush() and all(rig.write(flake) and rig.flush() for flake in (0, 1))
    refuse(rig, [newest() + 1])
    assert rig.write(9) and rig.flush()
    hidden, crashed = newest(), rig.snapshot()
    rig.close()
    rig.restore(crashed)
    rig.faulty.make_unreadable(hidden * BLOCK, error="io")
    assert rig.open().read(9)


def test_converge_does_not_end_while_a_replaced_block_holds_ciphertext(new_drive, cleanup):
    rig = new_rig(new_drive, cleanup)
    with rig.reader() as image:
        own = image.flake(5).offset
    assert rig.write(5) and rig.flush()
    rig.faulty.make_unwritable(own)
    assert rig.write(5) and rig.flush()
    rig.message("converge start")
    wait_until(lambda: rig.status()["job_errors"], "the erase to fail", 30)
    assert rig.status()["job"] == "erase" and any(rig.drive.read(own, BLOCK))
    rig.faulty.heal()
    rig.wait_for_jobs()
    assert not any(rig.drive.read(own, BLOCK))
    assert rig.unreadable() == set()
