# SPDX-License-Identifier: GPL-2.0
"""Power cuts at every step of a seal, on each kind of counter.

A moment is what the drive and the counter hold durably after each block or counter write, or
halfway through a block. Whatever was neither flushed nor written with FUA is lost.
"""

import itertools
import shutil

import pytest
from bound import NEW, NEWER, OLD, ROLLED_BACK, Moment
from tool import peek, strongbox
from volumes import BLOCK


def contents_after_cuts(volume, moments):
    contents = []
    for moment in moments:
        volume.go_to(moment)
        contents.append(volume.load())
    return contents


def first_advance(moments):
    return next(i for i, moment in enumerate(moments) if moment.counter != moments[0].counter)


def test_a_cut_at_every_step_of_a_seal_opens(bound):
    bound.store(OLD)
    bound.open("seal:3600")
    with bound.recording() as moments:
        bound.write(0, NEW)
        bound.message("seal")
    bound.close()
    contents = contents_after_cuts(bound, moments)
    committed = contents.index(NEW)
    assert contents == [OLD] * committed + [NEW] * (len(moments) - committed)
    assert 0 < committed < first_advance(moments)


def test_a_cut_at_every_step_of_the_seals_at_open_opens(bound):
    bound.store(OLD)
    version = bound.dump()["commit"]["version"]
    with bound.recording() as moments:
        bound.open()
    assert bound.status()["version"] == version + 2
    bound.close()
    assert set(contents_after_cuts(bound, moments)) == {OLD}


def cut_before_the_advance(volume):
    """Gives the drive before a seal of NEW, and the moment just before its advance."""
    volume.store(OLD)
    volume.open("seal:3600")
    with volume.recording() as moments:
        volume.write(0, NEW)
        volume.message("seal")
    volume.close()
    return moments[0].drive, moments[first_advance(moments) - 1]


@pytest.mark.slow
def test_a_second_cut_while_opening_after_the_first_opens(bound):
    bound.go_to(cut_before_the_advance(bound)[1])
    with bound.recording() as moments:
        bound.open()
    bound.close()
    assert set(contents_after_cuts(bound, moments)) == {NEW}


def test_a_commit_withheld_after_a_crash_is_refused_later(bound):
    earlier, withheld = cut_before_the_advance(bound)
    bound.go_to(Moment(earlier, withheld.counter))
    assert bound.open("seal:3600").read(0, BLOCK) == OLD
    # Flushed, but only the seals at open have moved the counter.
    bound.put(NEWER)
    bound.cut_power()
    current = bound.disk.save()

    bound.disk.restore(withheld.drive)
    bound.refuses(ROLLED_BACK, "rolled back")
    bound.disk.restore(current)
    assert bound.load() == NEWER


def test_no_cut_while_opening_lets_two_histories_live(bound):
    """Whichever of the two opens in full puts an end to the other."""
    earlier, withheld = cut_before_the_advance(bound)
    bound.go_to(Moment(earlier, withheld.counter))
    with bound.recording() as moments:
        bound.open()
    bound.close()

    outcomes = set()
    for moment, following in itertools.pairwise(moments):
        if moment.counter == following.counter:
            continue
        bound.go_to(Moment(withheld.drive, moment.counter))
        opened = not bound.attempt()
        outcomes.add(opened)
        if opened:
            bound.close()
            bound.disk.restore(moment.drive)
            bound.refuses(ROLLED_BACK, "rolled back")
    assert True in outcomes


def test_a_cut_at_every_step_of_a_rebind_leaves_a_counter_that_opens(bind, dev, rpmb):
    volume = bind(dev)
    volume.store(OLD)
    old, new = volume.counter, rpmb.place()
    chips = []
    with volume.recording() as moments:
        for hardware in (volume.disk, dev):
            hardware.witness = lambda state, note=hardware.witness: (
                note(state),
                chips.append(rpmb.save()),
            )
        volume.tool("recover", "--rebind", new)

    winners = []
    for moment, chip in zip(moments[1:], chips, strict=True):
        volume.go_to(moment)
        rpmb.restore(chip)
        volume.counter = volume.dump()["counter"]
        assert volume.load() == OLD
        winners.append(volume.counter)
    assert (winners[0], winners[-1]) == (old, new)


def test_export_takes_the_commit_that_opens_at_every_step_of_a_rebind_in_place(
    bind, dev, tmp_path, machine_state
):
    """The ring then has two bindings for one place, and the older one has the higher version."""
    volume, plain = bind(dev), tmp_path / "plain"
    volume.store(OLD)
    with volume.recording() as moments:
        volume.tool("recover", "--rebind", volume.counter)
    shutil.rmtree(machine_state)
    words = ("--volume-key-file", volume.key_file, "--counter", volume.counter)

    def opens_and_exports(moment):
        volume.go_to(moment)
        plain.unlink(missing_ok=True)
        exported = strongbox("export", volume.device, plain, *words, status=None)
        opens = not volume.attempt(read_only=True)
        assert exported.returncode == (0 if opens else 7), exported.stderr
        if opens:
            assert peek(plain, 0, BLOCK) == volume.read(0, BLOCK) == OLD
            volume.close()
        return opens

    outcomes = [opens_and_exports(moment) for moment in moments]
    assert outcomes[0] and outcomes[-1] and not all(outcomes)
    # With the old counter put back, only the older binding's commits will do.
    rebound = moments[outcomes.index(True, outcomes.index(False))]
    assert opens_and_exports(Moment(rebound.drive, moments[0].counter))
