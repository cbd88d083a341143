# SPDX-License-Identifier: GPL-2.0
"""Rewriting or discarding revives what was lost, even with both copies of a node."""

import random
import threading

import pytest
from faults import SEED
from faults.outage import areas
from faults.rig import Rig
from reader import audit
from volumes import BLOCK, MIB

NUGGETS = 200
STRETCHES = {
    "zeros": {"kinds": "r", "how": "zeroed"},
    "zeros, and no writes": {"kinds": "rw", "how": "zeroed"},
    "medium errors": {"kinds": "r", "error": "medium"},
    "medium errors, and no writes": {"kinds": "rw", "error": "medium"},
}


@pytest.fixture(params=[1, 2])
def worn(request, new_drive, cleanup):
    """Closed and folded, with homes that have moved from below one node to below another."""
    options = ("--free-slots", 1) if request.param == 2 else ()
    rig = Rig(new_drive, cleanup, *options, version=request.param, nuggets=NUGGETS,
              drive_size=12 * MIB).open()  # fmt: skip
    rig.fill()
    assert rig.discard(70 * 4, 4) and rig.flush()
    choose = random.Random(SEED)
    for _ in range(400):
        if (nugget := choose.randrange(NUGGETS)) != 70:
            assert rig.write(nugget * 4 + choose.randrange(2), choose.choice([1, 3]))
    assert rig.flush() and rig.order("fold")
    rig.close()
    with rig.reader() as image:
        assert any(image.regions[0].nugget(n).home >= 128 for n in range(64, 128))
    return rig


def copies_of(rig, level, index, other_slot=False):
    with rig.reader() as image:
        region = image.regions[0]
        at = region.layout.node_index(level, index)
        return region.layout.node_area.addresses(at, region.pointer(level, index).slot ^ other_slot)


def destroy(rig, blocks):
    saved = {block: rig.drive.read(block * BLOCK, BLOCK) for block in blocks}
    for block in blocks:
        rig.drive.write(block * BLOCK, bytes(BLOCK))
    return saved


def put_back(rig, saved):
    for block, data in saved.items():
        rig.drive.write(block * BLOCK, data)


def below(node):
    return set(range(node * 64 * 4, min(node * 64 + 64, NUGGETS) * 4))


def check_whole(rig):
    """The audit shows that every place has one owner again."""
    assert rig.flush() and rig.order("fold")
    rig.reopen()
    assert rig.scrub() == rig.unreadable() == set()
    rig.close()
    with rig.reader() as image:
        assert [line for line in audit.problems(image) if "the state counts" not in line] == []


@pytest.mark.parametrize("revive", ["write", "discard"])
def test_the_sectors_below_a_lost_node(worn, revive):
    destroy(worn, copies_of(worn, 1, 1))
    worn.open()
    lost = worn.scrub()
    assert lost == below(1)

    # The node's parent knows that one nugget was empty.
    order = random.Random(SEED).sample(sorted(lost), len(lost))
    lost -= set(worn.nugget(70))
    for done, flake in enumerate(order):
        assert getattr(worn, revive)(flake)
        lost.discard(flake)
        if done % 100 == 0:
            assert worn.flush()
            worn.reopen()
            assert worn.unreadable() == worn.scrub() == lost
    worn.fill()
    check_whole(worn)


def test_the_highest_node(worn):
    with worn.reader() as image:
        depth = len(image.regions[0].layout.levels)
    destroy(worn, copies_of(worn, depth, 0))
    worn.open()
    assert worn.unreadable() == set(range(worn.flakes))
    worn.fill()
    check_whole(worn)


def test_a_node_that_comes_back_shares_no_place_with_what_was_revived(worn):
    saved = destroy(worn, copies_of(worn, 1, 0) + copies_of(worn, 1, 1))
    worn.open()
    assert worn.write(0, 64 * 4) and worn.flush()
    worn.close()
    put_back(worn, {block: saved[block] for block in list(saved)[2:]})
    worn.open()
    assert worn.write(64 * 4, 64 * 4)
    check_whole(worn)


@pytest.mark.parametrize("fault", ["io error", "every read is garbled", "another node unreadable"])
def test_a_fault_that_may_pass_gives_no_other_node_up(worn, fault):
    node, other = copies_of(worn, 1, 1), copies_of(worn, 1, 2)
    worn.open()
    assert worn.read(0)
    if fault == "every read is garbled":
        saved = destroy(worn, (*node, 0, 15))
    else:
        saved = {}
        for block in node if fault == "io error" else other:
            worn.faulty.make_unreadable(block * BLOCK, error="io")
        if fault != "io error":
            destroy(worn, node)
    assert not worn.write(64 * 4)
    put_back(worn, saved)
    worn.faulty.heal()
    gone = below(1) - set(worn.nugget(70)) if fault == "another node unreadable" else set()
    assert worn.unreadable() == gone


@pytest.mark.parametrize("fault", STRETCHES)
@pytest.mark.parametrize("area", ["region", "nodes", "from one copy to the other"])
def test_a_stretch_that_reads_wrong_for_a_while_costs_nothing(worn, area, fault):
    first, second = copies_of(worn, 1, 1)
    where = areas(worn).get(area, [range(first * BLOCK, (second + 1) * BLOCK)])[0]
    worn.open()
    assert worn.read(0)
    worn.faulty.fail(**STRETCHES[fault], where=where)
    assert not worn.write(64 * 4)
    worn.faulty.end_outage()
    assert worn.unreadable() == set()
    assert worn.write(64 * 4)


@pytest.mark.parametrize("medium_error", [False, True])
def test_a_node_that_cannot_be_tested_is_kept(worn, medium_error):
    node = copies_of(worn, 1, 1)
    saved = destroy(worn, node)
    for block in node if medium_error else ():
        worn.faulty.make_unreadable(block * BLOCK)
    for block in copies_of(worn, 1, 1, other_slot=True):
        worn.faulty.make_unwritable(block * BLOCK)
    assert not worn.open().write(64 * 4)
    put_back(worn, saved)
    worn.faulty.heal()
    assert worn.unreadable() == set()


def test_nuggets_that_were_all_in_the_list_when_their_node_was_lost(worn):
    """Then no write needs the node, but what stays in the list must not fill it for good."""
    rig = worn
    rig.open()
    assert all(rig.write(nugget * 4) for nugget in range(64, 128)) and rig.flush()
    rig.close()
    destroy(rig, copies_of(rig, 1, 1))
    rig.open()
    for _ in range(8):
        assert rig.write(64 * 4, 64 * 4) and rig.flush()
    assert rig.unreadable() == set()


def test_a_full_list_gives_the_lost_node_up(new_drive, cleanup):
    rig = Rig(new_drive, cleanup, nuggets=40, nugget_flakes=128, spares=48, drive_size=56 * MIB)
    rig.open().fill()
    assert rig.flush() and rig.order("fold")
    assert all(rig.write(nugget * 128) for nugget in range(40)) and rig.flush()
    rig.close()
    destroy(rig, copies_of(rig, 1, 0))
    rig.open().fill()
    check_whole(rig)


@pytest.mark.slow
def test_a_power_cut_while_a_node_is_tested_costs_nothing(worn):
    """Both copies are sound but read as zeros, so only a commit that gives them up may lose any."""
    where = [range(block * BLOCK, (block + 1) * BLOCK) for block in copies_of(worn, 1, 1)]
    copies = [worn.drive.read(copy.start, BLOCK) for copy in where]
    start = worn.snapshot()
    for skip in range(0, 200, 2):
        worn.restore(start)
        assert worn.open().read(0)
        worn.faulty.cache_writes(lost_at_failure=0, lost_at_cut=50)
        worn.faulty.fail("r", how="zeroed", where=where)
        worn.faulty.cut_power(skip)
        worn.write(64 * 4)
        worn.close()
        worn.faulty.heal()
        if lost := worn.open().unreadable():
            break
        worn.close()
        assert [worn.drive.read(copy.start, BLOCK) for copy in where] == copies
    # Each of the five looks takes at least eight requests.
    assert lost and lost <= below(1) and skip >= 40


@pytest.fixture
def shuffled(new_drive, cleanup):
    """A closed rig whose first nugget is shuffled."""
    rig = Rig(new_drive, cleanup, "--free-slots", 1, nugget_flakes=8, drive_size=8 * MIB).open()
    rig.fill()
    assert rig.flush() and rig.write(3) and rig.flush() and rig.order("fold")
    rig.close()
    return rig


def first_leaf(rig):
    """Where it lies now, and its two slots."""
    with rig.reader() as image:
        region = image.regions[0]
        assert region.nugget(0).shuffled
        (leaf,) = next(block for block in image.blocks() if block.nugget == 0).addresses
        return leaf, {region.layout.leaf_address(0, 0, slot) for slot in (0, 1)}


def rewrite_first_leaf(rig):
    assert rig.open().write(4) and rig.flush() and rig.order("fold")
    rig.close()


def move_first_leaf_to_a_substitute(rig):
    leaf, slots = first_leaf(rig)
    rig.faulty.make_unwritable((slots - {leaf}).pop() * BLOCK)
    rewrite_first_leaf(rig)
    leaf, _ = first_leaf(rig)
    assert leaf not in slots
    return leaf


def use_up_free_slots(rig, fault=None, where=None):
    """Writes until only the leaf could name a free slot. True if all of it worked."""
    done = []
    for _ in range(4):
        if fault:
            rig.faulty.fail(**STRETCHES[fault], where=where)
        done += [(rig.write(flake), rig.flush()) for flake in (0, 1, 2)]
        rig.faulty.end_outage()
        rig.reopen()
    return all(map(all, done))


def check_kept(rig, where, fault="zeros"):
    assert not use_up_free_slots(rig.open(), fault, where)
    assert rig.unreadable() == set()
    rig.close()


def check_given_up(rig, leaf):
    destroy(rig, [leaf])
    assert use_up_free_slots(rig.open())
    assert rig.unreadable() == {3, 4, 5, 6, 7}
    assert rig.write(3, 5)
    check_whole(rig)


def test_a_shuffled_nugget_whose_leaf_is_lost_takes_any_number_of_writes(shuffled):
    check_given_up(shuffled, first_leaf(shuffled)[0])


@pytest.mark.parametrize("fault", STRETCHES)
def test_a_leaf_is_kept_while_the_leaves_read_wrong(shuffled, fault):
    check_kept(shuffled, areas(shuffled)["leaves"][0], fault)


@pytest.mark.parametrize("fault", ["zeros", "medium errors"])
def test_a_substitute_does_not_vouch_for_a_leaf_in_its_own_slot(shuffled, fault):
    move_first_leaf_to_a_substitute(shuffled)
    rewrite_first_leaf(shuffled)
    leaf, slots = first_leaf(shuffled)
    assert leaf in slots
    check_kept(shuffled, areas(shuffled)["leaves"][0], fault)


@pytest.mark.parametrize("worn_substitutes", [0, 2, 16])
def test_a_leaf_in_a_substitute_is_tested_in_a_free_one(shuffled, worn_substitutes):
    rig = shuffled
    leaf = move_first_leaf_to_a_substitute(rig)
    if worn_substitutes:
        rig.faulty.make_unwritable((leaf + 1) * BLOCK, worn_substitutes * BLOCK)
    check_kept(rig, range(leaf * BLOCK, (leaf + 20) * BLOCK))
    with rig.reader() as image:
        assert len(image.state.substituted) == 1
    if worn_substitutes < 8:
        check_given_up(rig, leaf)


def test_an_earlier_substitute_does_not_vouch_for_a_later_one(shuffled):
    rig = shuffled
    own, _ = first_leaf(rig)
    first = move_first_leaf_to_a_substitute(rig)
    rig.faulty.make_unwritable(own * BLOCK)
    rewrite_first_leaf(rig)
    assert first_leaf(rig)[0] == first + 1
    check_kept(rig, range((first + 1) * BLOCK, (first + 20) * BLOCK))


@pytest.mark.parametrize("revive", ["write", "discard"])
@pytest.mark.parametrize("harm", ["no test is possible", "io error"])
def test_a_lost_leaf_that_is_kept_goes_once_no_flake_needs_it(shuffled, harm, revive):
    """More flakes are in the spare than there are free slots known at home."""
    rig = shuffled
    assert rig.open().write(0, 3) and rig.write(4, 3) and rig.flush() and rig.order("fold")
    rig.close()
    leaf, slots = first_leaf(rig)
    if harm == "io error":
        rig.faulty.make_unreadable(leaf * BLOCK, error="io")
    else:
        destroy(rig, [leaf])
        for slot in slots:
            rig.faulty.make_unwritable(slot * BLOCK)
    assert rig.open().write(8, 16) and rig.scrub() == set(range(8))
    if revive == "discard":
        assert rig.discard(0, 8)
    else:
        failed = [flake for flake in range(8) if not rig.write(flake)]
        assert all(map(rig.write, failed))
    assert rig.write(0, 8) and use_up_free_slots(rig)
    check_whole(rig)


def test_a_node_that_reads_again_within_seconds_is_kept(worn):
    with worn.reader() as image:
        depth = len(image.regions[0].layout.levels)
    node = copies_of(worn, depth, 0)
    worn.open()
    for block in node:
        worn.faulty.make_unreadable(block * BLOCK)
    healer = threading.Timer(0.5, worn.faulty.heal)
    healer.start()
    worn.discard(7)
    healer.join()
    assert worn.unreadable() == set()
