# SPDX-License-Identifier: GPL-2.0
"""With no option at open, no image from before an erase, a reformat or a rebind opens."""

import itertools
import json
import shutil
from pathlib import Path

import pytest
from bound import NEW, OLD
from disk import Disk
from emmc import Emmc
from hardware import Fault
from tool import CHEAP, PASSPHRASE, dump, on_terminal, refused, run, strongbox
from tool.advice import follow
from tool.rig import NAME, load, store
from volumes import BLOCK, MIB, kernel_is_before

knows_files = pytest.mark.skipif(
    kernel_is_before(5, 18), reason="tmpfs has no times of birth, which tell its files apart"
)

# These test programs, which the kernel's checkers would only slow down.
pytestmark = pytest.mark.guests("uml")

SLOW = pytest.mark.slow
KINDS = ["dev", pytest.param("rpmb", marks=SLOW), pytest.param("tpm", marks=SLOW)]


@pytest.fixture
def disk(keep, rig):
    """Like many a virtual drive, it has no serial number."""
    return keep(Disk(8 * MIB))


@pytest.fixture(autouse=True)
def tab(tmp_path, monkeypatch):
    monkeypatch.setenv("STRONGBOXTAB", str(tmp_path / "tab"))
    return tmp_path / "tab"


@pytest.fixture
def chip_key(rpmb, tmp_path):
    (tmp_path / "chip.key").write_bytes(rpmb.key)
    return ("--rpmb-key-file", tmp_path / "chip.key")


def format_(drive, *options, **more):
    return json.loads(strongbox("format", drive, "--json", *CHEAP, *options, **more).stdout)


def is_taken(spec):
    (hardware,) = json.loads(strongbox("counter", "probe", "--json", spec).stdout)["hardware"]
    return bool(hardware["counters"])


def holds(drive, data, *options):
    return load(drive, BLOCK, *options) == data


def is_refused(drive, *options):
    done = strongbox("open", drive, NAME, "--readonly", *options, status=None)
    if not done.returncode:
        strongbox("close", NAME)
    return done.returncode in (6, 7)


@pytest.mark.parametrize(
    "verb", ["erase", pytest.param("format", marks=SLOW), pytest.param("recover", marks=SLOW)]
)
def test_the_old_counter_is_released_and_no_old_image_opens(disk, hardware, machine_state, verb):
    old, new = hardware.place(), hardware.place()
    format_(disk.path, "--counter", old)
    store(disk.path, OLD)
    image = disk.save()
    words = {"erase": (), "format": (*CHEAP, "--counter", new), "recover": ("--rebind", new)}
    strongbox(verb, disk.path, *words[verb])
    assert not is_taken(old)

    disk.restore(image)
    refused(7, "has retired", "open", disk.path, NAME)
    shutil.rmtree(machine_state)
    refused(7, "counter is gone", "open", disk.path, NAME, "--counter", old)


def test_a_factory_reset_is_one_command(disk, hardware):
    spec = format_(disk.path, "--counter", hardware.place())["counter"]
    image = disk.save()
    assert format_(disk.path, stdin="another\n")["counter"] == spec
    strongbox("erase", disk.path)
    assert format_(disk.path)["counter"] == spec
    assert holds(disk.path, bytes(BLOCK))
    disk.restore(image)
    refused(7, "does not hold the volume that this machine last had", "open", disk.path, NAME)
    assert is_refused(disk.path, "--counter", spec)


@pytest.mark.parametrize("hardware", KINDS, indirect=True)
def test_a_backup_from_before_a_reformat_is_revived_as_advised(keep, disk, hardware):
    format_(disk.path, "--counter", hardware.place())
    store(disk.path, OLD)
    backup = keep(Disk(8 * MIB))
    backup.restore(disk.save())
    format_(disk.path)
    follow(refused(7, "has retired", "open", backup.path, NAME), "To bind the volume anew")
    assert holds(backup.path, OLD) and holds(disk.path, bytes(BLOCK))


def test_a_reformat_takes_the_chips_key_from_the_former_volume(disk, rpmb, chip_key, tmp_path):
    spec = format_(disk.path, *chip_key)["counter"]
    assert format_(disk.path, "--counter", "rpmb")["counter"] == spec
    before = disk.save(), rpmb.save()
    refused(2, "--old-key-file", "format", disk.path, *CHEAP, stdin="second\n")
    assert (disk.save(), rpmb.save()) == before

    (tmp_path / "old").write_text(PASSPHRASE)
    format_(disk.path, "--old-key-file", tmp_path / "old", stdin="second\n")
    dialogue = [("YES", "YES"), ("new", PASSPHRASE), ("Verify", PASSPHRASE), ("Enter", "second")]
    assert on_terminal(["format", disk.path, *CHEAP], dialogue)[0] == 0
    assert holds(disk.path, bytes(BLOCK))
    assert dump(disk.path)["counter"] == spec

    assert on_terminal(["erase", disk.path], [("Enter", PASSPHRASE), ("YES", "YES")])[0] == 0
    assert not is_taken(spec)


@SLOW
def test_an_erase_without_the_chips_key_erases_and_the_next_format_releases(disk, rpmb, chip_key):
    spec = format_(disk.path, *chip_key)["counter"]
    image = disk.save()
    assert "could not be released" in strongbox("erase", disk.path).stderr
    erased = disk.save()
    refused(2, "erased", "key", "test", disk.path)
    disk.restore(image)
    refused(7, "has retired", "open", disk.path, NAME, "--counter", spec)
    disk.restore(erased)
    assert format_(disk.path, *chip_key)["counter"] == spec


def test_a_counter_that_fails_keeps_nothing_from_being_erased(disk, dev):
    spec = format_(disk.path, "--counter", dev.place())["counter"]
    image, dev.fault = disk.save(), Fault.LOST
    refused(1, "keeps its place", "format", disk.path, *CHEAP)
    assert holds(disk.path, bytes(BLOCK), "--readonly")
    said = strongbox("erase", disk.path).stderr
    refused(2, "erased", "key", "test", disk.path)
    dev.fault = Fault.NONE
    disk.restore(image)
    assert is_taken(spec) and is_refused(disk.path, "--counter", spec)
    follow(said, "To release it later")
    assert not is_taken(spec)


def test_a_failed_rebind_does_not_revive_an_erased_volume(disk, dev):
    spec = format_(disk.path, "--counter", dev.place())["counter"]
    image, dev.fault = disk.save(), Fault.LOST
    strongbox("erase", disk.path)
    disk.restore(image)
    refused(1, "keeps its place", "recover", disk.path, "--rebind", spec)
    dev.fault = Fault.NONE
    refused(7, "has retired", "open", disk.path, NAME)


def test_a_format_whose_note_finds_no_room_opens_by_its_counter(rig, disk, dev, monkeypatch):
    notes = rig.mount(Path("none"), "-t", "tmpfs", "-o", "size=4k,mode=700")
    monkeypatch.setenv("STRONGBOX_STATE", str(notes))
    spec = dev.place()
    assert "name its counter" in strongbox("format", disk.path, *CHEAP, "--counter", spec).stderr
    assert holds(disk.path, bytes(BLOCK), "--counter", spec)


def test_an_open_volume_keeps_its_counter_until_it_closes(disk, dev, tmp_path):
    spec = format_(disk.path, "--counter", dev.place())["counter"]
    strongbox("header", "backup", disk.path, tmp_path / "header")
    for undone in (True, False):
        strongbox("open", disk.path, NAME, "--seal", "flush")
        assert "released when the volume is closed" in strongbox("erase", disk.path).stderr
        with (Path("/dev/mapper") / NAME).open("r+b", buffering=0) as mapped:
            mapped.write(NEW)
        if undone:
            strongbox("header", "restore", disk.path, tmp_path / "header")
        strongbox("close", NAME)
        assert is_taken(spec) == undone

    strongbox("header", "restore", disk.path, tmp_path / "header")
    follow(refused(7, "has retired", "open", disk.path, NAME), "To bind the volume anew")
    assert holds(disk.path, NEW)


@pytest.mark.parametrize("hardware", KINDS, indirect=True)
@pytest.mark.parametrize("verb", ["erase", "format"])
def test_a_drive_that_names_anothers_counter_does_not_retire_it(keep, disk, hardware, verb):
    spec = format_(disk.path, "--counter", hardware.place())["counter"]
    store(disk.path, NEW)
    hostile = keep(Disk(8 * MIB))
    hostile.restore(disk.save())
    if verb == "format":
        refused(5, "only a copy", "format", hostile.path, *CHEAP, "--counter", spec, "--force")
    words = (*CHEAP, "--counter", "none") if verb == "format" else ("--counter", spec, "--force")
    assert "only a copy" in strongbox(verb, hostile.path, *words).stderr
    assert holds(disk.path, NEW)


@SLOW
def test_a_drive_under_the_name_of_an_absent_one_does_not_retire_its_counter(disk, dev):
    format_(disk.path, "--counter", dev.place())
    store(disk.path, NEW)
    absent = disk.save()
    disk.restore({})
    format_(disk.path, "--counter", dev.place())
    strongbox("erase", disk.path)
    disk.restore(absent)
    assert holds(disk.path, NEW)


@pytest.mark.parametrize("listed", [False, True])
def test_an_old_backup_under_the_name_of_the_live_drive_does_not_retire_its_counter(
    disk, dev, tab, listed
):
    spec = format_(disk.path, "--counter", dev.place())["counter"]
    if listed:
        tab.write_text(f"data {disk.path} none counter={spec}")
    backup = disk.save()
    store(disk.path, NEW)
    absent = disk.save()
    disk.restore(backup)
    assert "nothing shows" in strongbox("erase", disk.path).stderr
    disk.restore(absent)
    assert holds(disk.path, NEW)


def test_a_backup_under_the_name_of_the_live_drive_is_not_rebound_over_its_counter(disk, dev):
    format_(disk.path, "--counter", dev.place())
    backup, spec = disk.save(), dev.place()
    strongbox("recover", disk.path, "--rebind", spec)
    store(disk.path, NEW)
    absent = disk.save()
    disk.restore(backup)
    refused(5, "holds a counter already", "recover", disk.path, "--rebind", spec)
    disk.restore(absent)
    assert holds(disk.path, NEW)


def test_an_old_backup_that_swaps_names_with_the_live_drive_is_the_copy(keep, disk, dev):
    format_(disk.path, "--counter", dev.place())
    backup, renamed = disk.save(), keep(Disk(8 * MIB))
    store(disk.path, OLD)
    renamed.restore(disk.save())
    disk.restore(backup)
    store(renamed.path, NEW)
    assert is_refused(disk.path)


@pytest.mark.parametrize("same_binding", [False, True])
def test_an_entry_with_no_counter_lets_no_stranger_onto_a_drive_that_has_one(
    disk, dev, tab, machine_state, same_binding
):
    format_(disk.path, "--counter", "none", "--label", "scratch")
    stranger, (note,) = disk.save(), machine_state.iterdir()
    note.unlink()
    format_(disk.path, "--counter", dev.place())
    if same_binding:
        # Whoever makes a volume chooses its UUID and the id of its binding.
        (own,) = machine_state.iterdir()
        own.rename(note)
        note.write_text(json.dumps(json.loads(note.read_text()) | {"uuid": note.stem}))
    tab.write_text("scratch LABEL=scratch none counter=none")
    disk.restore(stranger)
    refused(7, "does not hold the volume", "open", disk.path, NAME)
    store(disk.path, NEW, "--counter", "none")
    assert holds(disk.path, NEW)


def test_a_header_backup_does_not_revive_the_binding_from_before_a_rebind(disk, dev, tmp_path):
    format_(disk.path, "--counter", "none")
    strongbox("header", "backup", disk.path, tmp_path / "header")
    image = disk.save()
    strongbox("recover", disk.path, "--rebind", dev.place())
    disk.restore(image)
    strongbox("header", "restore", disk.path, tmp_path / "header")
    refused(7, "has retired", "open", disk.path, NAME)


@pytest.mark.parametrize("verb", ["format", "recover"])
def test_a_counter_is_not_released_for_a_place_that_will_be_refused(rig, disk, verb):
    trusted = rig.loop(MIB)
    run("mkswap", trusted)
    spec = format_(disk.path, "--counter", f"dev:16:{trusted}", "--force")["counter"]
    words = CHEAP if verb == "format" else ("--rebind", spec)
    assert "swap" in strongbox(verb, disk.path, *words, status=None).stderr
    assert holds(disk.path, bytes(BLOCK))


def test_a_drive_with_no_serial_number_may_change_its_name(keep, disk, dev):
    format_(disk.path, "--counter", dev.place())
    renamed = keep(Disk(8 * MIB))
    renamed.restore(disk.save())
    assert "is a copy" in strongbox("open", renamed.path, NAME).stderr
    strongbox("close", NAME)
    disk.restore({})
    store(renamed.path, NEW)


@knows_files
def test_a_counters_device_may_change_its_name(rig, disk):
    trusted = rig.loop(MIB)
    format_(disk.path, "--counter", f"dev:0:{trusted}")
    run("losetup", "--detach", trusted)
    assert rig.loop(MIB) == trusted
    renamed = run("losetup", "--find", "--show", rig.directory / "drive0").stdout.strip()
    rig.loops.append(renamed)
    store(disk.path, NEW)
    strongbox("erase", disk.path)
    assert not is_taken(f"dev:0:{renamed}")


def test_a_counter_is_refused_on_the_disk_beneath_its_volume(rig):
    below = rig.loop()
    drive = rig.stack("drive", f"0 16384 linear {below} 0")
    alias = run("losetup", "--find", "--show", "--offset", 15 * MIB, rig.directory / "drive0")
    rig.loops.append(alias.stdout.strip())
    for device in (rig.stack("counters", f"0 2048 linear {below} 16384"), rig.loops[-1]):
        refused(1, "another drive", "format", drive, *CHEAP, "--counter", f"dev:0:{device}")


@knows_files
def test_a_wiped_drive_still_retires_its_counter(rig, dev):
    drive = rig.loop()
    spec = format_(drive, "--counter", dev.place())["counter"]
    image = drive.read_bytes()
    drive.write_bytes(bytes(len(image)))
    assert format_(drive)["counter"] == spec
    drive.write_bytes(image)
    assert is_refused(drive) and is_refused(drive, "--counter", spec)


@pytest.mark.parametrize("hardware", KINDS, indirect=True)
def test_the_counter_of_a_volume_that_the_machine_does_not_know_needs_proof(
    disk, hardware, machine_state
):
    spec = hardware.place()
    again = ("format", disk.path, *CHEAP, "--counter", spec)
    strongbox(*again)
    stale = disk.save()
    store(disk.path, NEW)
    current = disk.save()
    shutil.rmtree(machine_state)
    refused(5, "prove that", *again, stdin="another\n")
    disk.restore(stale)
    refused(5, "prove that", *again)
    assert "nothing shows" in strongbox("erase", disk.path).stderr
    disk.restore(current)
    assert holds(disk.path, NEW, "--readonly", "--counter", spec)

    strongbox(*again)
    shutil.rmtree(machine_state)
    strongbox(*again, "--force", stdin="another\n")
    shutil.rmtree(machine_state)
    strongbox("erase", disk.path, "--counter", spec)
    assert not is_taken(spec)


@pytest.mark.parametrize("device", ["path", "UUID", pytest.param("LABEL", marks=SLOW)])
def test_a_machine_that_remembers_nothing_goes_by_its_strongboxtab(
    disk, dev, tab, monkeypatch, device
):
    monkeypatch.setenv("STRONGBOX_STATE", "/usr/strongbox")
    spec = dev.place()
    made = strongbox("format", disk.path, *CHEAP, "--counter", spec, "--label", "data")
    assert "name its counter" in made.stderr
    refused(7, "does not know the volume", "open", disk.path, NAME)
    value = {"path": disk.path, "UUID": f"UUID={dump(disk.path)['uuid']}", "LABEL": "LABEL=data"}
    tab.write_text(f"{NAME} {value[device]} none counter={spec},wait=1")
    store(disk.path, OLD)
    image = disk.save()

    assert format_(disk.path)["counter"] == spec
    assert strongbox("tab", "open").stderr == ""
    strongbox("close", NAME)
    assert holds(disk.path, bytes(BLOCK))
    reformatted = disk.save()
    disk.restore(image)
    assert is_refused(disk.path)
    disk.restore(reformatted)
    (tab.parent / "key").write_text(PASSPHRASE)
    strongbox("erase", disk.path, *(() if device == "path" else ("-d", tab.parent / "key")))
    assert not is_taken(spec)


def test_format_passes_over_an_rpmb_that_it_cannot_use(keep, disk, tpm, tmp_path):
    chip = keep(Emmc(blank=True))
    done = strongbox("format", disk.path, *CHEAP)
    assert "RPMB is blank" in done.stderr and "counter is tpm:0x" in done.stdout
    assert holds(disk.path, bytes(BLOCK))
    chip.key = bytes(range(32))
    assert format_(keep(Disk(8 * MIB)).path)["counter"].startswith("tpm:")
    (tmp_path / "key").write_bytes(chip.key)
    third = keep(Disk(8 * MIB)).path
    assert format_(third, "--rpmb-key-file", tmp_path / "key")["counter"].startswith("rpmb:")


class Cuts:
    """The drive, the counters and the machine's notes, around each write to the first two."""

    def __init__(self, disk, dev, state, *words):
        self.disk, self.dev, self.state = disk, dev, state
        seen = [self._now()]
        disk.witness = lambda drive: seen.append((drive, *self._now()[1:]))
        dev.witness = lambda counters: seen.append((disk.save(), counters, self._notes()))
        strongbox(*words)
        disk.witness = dev.witness = lambda _: None
        # A counter's sector is taken to be written whole, or not at all.
        seen = [x for x in [*seen, self._now()] if not any(b"torn" in b for b in x[1].values())]
        # The notes change between those writes, so each goes with the one before it too.
        moments = [
            moment
            for before, after in itertools.pairwise(seen)
            for moment in ((*before[:2], after[2]), after)
        ]
        # Of a run of writes to the drive alone, the first, the middle one and the last will do.
        runs = [list(run) for _, run in itertools.groupby(moments, lambda moment: moment[1:])]
        picked = [run[index] for run in runs for index in (0, len(run) // 2, -1)]
        self.moments = [moment for moment, _ in itertools.groupby(picked)]

    def _notes(self):
        return {path.name: path.read_bytes() for path in self.state.glob("[!.]*")}

    def _now(self):
        return self.disk.save(), self.dev.save(), self._notes()

    def __iter__(self):
        assert len(self.moments) > 4
        for drive, counters, notes in self.moments:
            self.disk.restore(drive)
            self.dev.restore(counters)
            for path in self.state.iterdir():
                path.unlink()
            for name, content in notes.items():
                (self.state / name).write_bytes(content)
            yield


@SLOW
@pytest.mark.parametrize("verb", ["erase", "format"])
def test_a_cut_erase_or_reformat_is_finished_by_running_it_again(disk, dev, machine_state, verb):
    spec = format_(disk.path, "--counter", dev.place())["counter"]
    store(disk.path, OLD)
    image, words = disk.save(), (verb, disk.path, *(CHEAP if verb == "format" else ()))
    for _ in Cuts(disk, dev, machine_state, *words):
        strongbox(*words)
        if verb == "format":
            assert dump(disk.path)["counter"] == spec and holds(disk.path, bytes(BLOCK))
        disk.restore(image)
        assert is_refused(disk.path, "--counter", spec)


@SLOW
@pytest.mark.parametrize("where", ["elsewhere", "in place"])
def test_after_a_cut_rebind_one_binding_opens_and_ends_the_other(disk, dev, machine_state, where):
    old = format_(disk.path, "--counter", dev.place())["counter"]
    store(disk.path, OLD)
    words = ("recover", disk.path, "--rebind", dev.place() if where == "elsewhere" else old)
    cuts = Cuts(disk, dev, machine_state, *words)
    for _ in cuts:
        if where == "in place" and is_refused(disk.path):
            strongbox(*words)
        assert holds(disk.path, OLD)
        winner = dump(disk.path)["commit"]["binding"]["id"]
        for image in (cuts.moments[0][0], cuts.moments[-1][0]):
            disk.restore(image)
            assert is_refused(disk.path) or dump(disk.path)["commit"]["binding"]["id"] == winner
