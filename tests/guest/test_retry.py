# SPDX-License-Identifier: GPL-2.0
"""A job ends without what looks damaged, and does that part once it reads again."""

import pytest
from faults.outage import areas
from faults.rig import Rig
from volumes import MIB, wait_until

CONVERGE = ("crypt chacha12", "converge start")
# Each job's messages, and the flakes by crypt that it must end with.
JOBS = {
    "converge": (CONVERGE, "chacha12:12"),
    "pin": (("pin 0 96 chacha8",), "chacha8:12"),
    "fill": (("mirror add chacha12",), "chacha20:12,chacha12:12"),
}


@pytest.fixture
def rig(new_drive, cleanup):
    rig = Rig(new_drive, cleanup, nuggets=3, drive_size=3 * MIB).open()
    rig.message("forward off")
    rig.fill()
    assert rig.order("fold")
    rig.close()
    (rig.homes,), (rig.leaves,) = (areas(rig)[name] for name in ("homes", "leaves"))
    with rig.reader() as image:
        rig.offsets = [flake.offset for flake in image.flakes(0)]
        rig.ciphertexts = [image.ciphertext(flake) for flake in image.flakes(0)]
    return rig.open()


def hurry_until(rig, condition):
    """Cuts short the rest after an error. A message about the policy would start a sweep anew."""

    def holds():
        rig.message("scrub stop")
        return condition(rig.status())

    wait_until(holds, "the background jobs", seconds=60)


def hurry_jobs(rig):
    hurry_until(rig, lambda status: status["job"] == "none")


def end_during_outage(rig, messages, outage="flipped"):
    if outage == "medium":
        for extent in rig.homes:
            rig.faulty.make_unreadable(extent.start, len(extent))
    else:
        rig.faulty.fail("r", how=outage, where=rig.homes)
    for message in messages:
        rig.message(message)
    hurry_jobs(rig)
    assert rig.faulty.counts().failed and rig.status()["job_skips"]


def retry_now(rig):
    """A resume cuts the rest short."""
    rig.mapped.suspend()
    rig.mapped.resume()
    hurry_jobs(rig)


def is_erased(rig, first=0):
    drive = rig.drive.image()
    return not any(ciphertext in drive for ciphertext in rig.ciphertexts[first:])


def is_finished(rig, job):
    status = rig.status()
    if status["job"] != "none" or set(status["flakes"].split(",")) != set(JOBS[job][1].split(",")):
        return False
    return {"converge": is_erased(rig), "fill": status["healed"] == rig.flakes, "pin": True}[job]


def test_the_work_is_done_unaided(rig):
    end_during_outage(rig, CONVERGE)
    assert rig.status()["flakes"] == "chacha20:12"
    rig.faulty.heal()
    wait_until(lambda: is_finished(rig, "converge"), "the retry", seconds=60)
    rig.reopen()
    rig.check_healthy()


@pytest.mark.guests("uml", "uml-debug")
@pytest.mark.parametrize("outage", ["flipped", "zeroed", "medium"])
@pytest.mark.parametrize("job", JOBS)
def test_an_outage_that_outlasts_the_job_and_its_retries(rig, job, outage):
    end_during_outage(rig, JOBS[job][0], outage)
    for _ in range(2):
        retry_now(rig)
        assert not is_finished(rig, job)
    rig.faulty.heal()
    retry_now(rig)
    assert is_finished(rig, job)
    if job == "fill":
        rig.message("mirror use 1")
        rig.faulty.fail("r", where=rig.homes)
    assert rig.unreadable() == set()

    rig.faulty.heal()
    rig.faulty.fail("r", where=rig.homes)
    retry_now(rig)
    assert not rig.faulty.counts().failed, "it goes on reading what is done"


def test_converge_erases_what_a_write_has_replaced_meanwhile(rig):
    end_during_outage(rig, CONVERGE)
    rig.faulty.heal()
    rig.fill()
    assert rig.flush()
    retry_now(rig)
    assert is_finished(rig, "converge")


def test_converge_erases_the_replaced_neighbours_of_damage_that_stays(rig):
    rig.drive.write(rig.offsets[0], bytes(16))
    rig.message("crypt chacha12")
    assert rig.write(4, rig.flakes - 4)
    end_during_outage(rig, CONVERGE)
    rig.faulty.heal()
    assert rig.write(1, 3) and rig.flush() and not is_erased(rig, first=1)
    retry_now(rig)
    assert is_erased(rig, first=1)


def test_a_close_during_the_retry_does_not_lose_the_erasure(rig):
    rig.close()
    rig.open("background_kibps:16")
    end_during_outage(rig, CONVERGE)
    rig.faulty.heal()
    wait_until(lambda: "chacha12" in rig.status()["flakes"], "the first rewrite", seconds=60)
    rig.reopen()
    hurry_jobs(rig)
    assert is_finished(rig, "converge")


@pytest.mark.parametrize("job", ["converge", "pin"])
def test_repeating_the_command_makes_up_for_a_close(rig, job):
    end_during_outage(rig, JOBS[job][0])
    rig.close()
    rig.faulty.heal()
    rig.open()
    for message in JOBS[job][0]:
        rig.message(message)
    hurry_jobs(rig)
    assert is_finished(rig, job)


@pytest.mark.parametrize("job", ["converge", "pin"])
def test_nuggets_whose_leaf_is_garbled_are_counted_and_retried(rig, job):
    rig.faulty.fail("r", how="flipped", where=rig.leaves)
    for message in JOBS[job][0]:
        rig.message(message)
    hurry_until(rig, lambda status: status["job_skips"] >= 3)
    rig.faulty.heal()
    hurry_jobs(rig)
    retry_now(rig)
    assert is_finished(rig, job)


def test_a_converge_that_has_ended_does_not_take_what_is_unpinned_later(rig):
    rig.drive.write(rig.offsets[0], bytes(16))
    for message in ("pin 64 32 chacha20", *CONVERGE):
        rig.message(message)
    hurry_jobs(rig)
    rig.message("unpin 64 32")
    assert rig.write(0) and rig.flush()
    retry_now(rig)
    assert rig.status()["flakes"] == "chacha20:4,chacha12:8"


def test_a_converge_that_is_stuck_behind_damage_does_not_keep_sealing(rig):
    rig.faulty.make_unreadable(rig.offsets[0], error="io")
    rig.drive.write(rig.offsets[4], bytes(16))
    for message in CONVERGE:
        rig.message(message)
    hurry_until(rig, lambda status: status["job_skips"] >= 3)
    before = rig.status()
    # The retry comes five seconds after the first skip.
    wait_until(lambda: rig.status()["job_errors"] >= before["job_errors"] + 3, "more errors")
    after = rig.status()
    assert after["job"] == "converge" and after["version"] - before["version"] <= 1


def test_a_converge_that_is_stuck_further_on_still_does_what_reads_again(rig):
    rig.faulty.make_unreadable(rig.offsets[8], error="io")
    rig.faulty.fail("r", how="flipped", where=rig.homes[0])
    for message in CONVERGE:
        rig.message(message)
    hurry_until(rig, lambda status: status["job_skips"])
    rig.faulty.end_outage()
    rig.mapped.suspend()
    rig.mapped.resume()
    wait_until(lambda: rig.status()["flakes"] == "chacha20:1,chacha12:11", "the retry", seconds=60)


@pytest.mark.parametrize("message", ["crypt chacha8", "converge stop"])
def test_a_converge_that_is_called_off_is_not_retried(rig, message):
    end_during_outage(rig, CONVERGE)
    rig.message(message)
    rig.faulty.heal()
    retry_now(rig)
    assert rig.status()["flakes"] == "chacha20:12"


def test_a_mirror_that_is_dropped_is_not_retried(rig):
    end_during_outage(rig, JOBS["fill"][0])
    rig.faulty.heal()
    rig.message("mirror drop 1")
    retry_now(rig)
    assert rig.status()["sides"] == "0:chacha20:live" and rig.unreadable() == set()


@pytest.mark.guests("uml", "uml-debug")
def test_damage_that_stays_neither_hides_the_rest_nor_keeps_converge_going(rig):
    rig.drive.write(rig.offsets[0], bytes(16))
    end_during_outage(rig, CONVERGE)
    rig.faulty.heal()
    retry_now(rig)
    before = rig.status()
    assert before["flakes"] == "chacha20:1,chacha12:11" and is_erased(rig, first=1)
    retry_now(rig)
    after = rig.status()
    assert after["integrity_errors"] > before["integrity_errors"], "it was not tried again"
    # The suspend and the resume may seal, but a converge would do so three times.
    assert after["version"] - before["version"] <= 2
    assert rig.unreadable() == {0}
