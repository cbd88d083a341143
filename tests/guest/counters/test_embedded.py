# SPDX-License-Identifier: GPL-2.0
"""The scripts of Documentation/embedded.md, in a root with toybox, dash and mkfs.ext4."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest
from disk import Disk
from emmc import PROGRAM_KEY, WRITE, Emmc
from tool import MIB, digest, peek, poke, run
from tool.embedded import install_scripts, make_root, scripts
from tool.rig import mappings
from volumes import drop_cache

import lab


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = make_root(tmp_path_factory.mktemp("root"), "dash", "mkfs.ext4")
    with contextlib.ExitStack() as stack:
        for name in ("dev", "sys", "proc"):
            run("mount", "--bind", f"/{name}", root / name)
            stack.callback(run, "umount", root / name)
        yield root


class Unit:
    """One unit runs at a time, in the one root."""

    def __init__(self, root, chip, keys, data, slots=("absent", "absent")):
        self.root, self.chip, self.keys, self.data, self.slots = root, chip, keys, data, slots
        self.file = root / "data/file"

    def power_on(self):
        install_scripts(
            self.root,
            CHIP=Path(self.chip.node).name,
            UNIT=self.chip.name,
            DATA=self.data,
            SLOT_A=self.slots[0],
            SLOT_B=self.slots[1],
        )
        assert run("e2fsck", "-p", self.keys, status=None).returncode in (0, 1)
        run("mount", "-r", self.keys, self.root / "keys")

    def run(self, script, *words, status=0):
        command = ("/usr/sbin/chroot", self.root, "dash", f"/etc/unit/{script}", *words)
        return run(*command, status=status, env={"PATH": "/bin"})

    def close_volumes(self):
        run("umount", self.root / "data", status=None)
        for name in mappings() & {"data", "a", "b"}:
            run("strongbox-min", "close", name)

    def power_off(self):
        self.close_volumes()
        run("umount", self.root / "keys", status=None)
        shutil.rmtree(self.root / "run/strongbox", ignore_errors=True)

    def boot(self, status=0):
        self.power_off()
        self.power_on()
        return self.run("boot", status=status)

    def key(self, name):
        return self.root / f"keys/{name}-{self.chip.name}.key"

    def key_to_change(self, name):
        run("mount", "-o", "remount,rw", self.root / "keys")
        return self.key(name)


@pytest.fixture
def image(tmp_path):
    """The keys partition, as it leaves the build."""
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/format").touch()
    run("mkfs.ext4", "-q", "-d", tmp_path / "tree", tmp_path / "image", "2M")
    return (tmp_path / "image").read_bytes()


@pytest.fixture
def new_unit(rig, root, keep, cleanup, image):
    def make(number=0):
        keys = rig.loop(2 * MIB)
        poke(keys, 0, image)
        slots = (rig.loop(4 * MIB), rig.loop(4 * MIB))
        unit = Unit(root, keep(Emmc(number, blank=True)), keys, rig.loop(), slots)
        cleanup.callback(unit.power_off)
        return unit

    return make


def content(drive):
    drop_cache(drive)
    return Path(drive).read_bytes()


def state(unit):
    return digest_of(unit.data), unit.chip.blocks.copy(), unit.key("data").read_bytes()


def digest_of(drive):
    drop_cache(drive)
    return digest(drive)


def used(unit):
    unit.boot()
    unit.file.write_text("precious")
    unit.close_volumes()
    return unit


def test_every_script_of_the_page_is_run_by_some_test():
    tests = Path(__file__).parents[2]
    code = Path(__file__).read_text() + (tests / "host/test_sealed_keys.py").read_text()
    names = {Path(path).name for path in scripts()} - {"settings", "common"}
    assert [n for n in names if f'run("{n}"' not in code and f"unit {n}" not in code] == []


def test_units_from_one_image_share_no_key(new_unit):
    first, second = new_unit(0), new_unit(1)
    keys = set()
    for unit in (first, second):
        assert "Warning" not in unit.boot().stderr
        unit.file.write_text(unit.chip.name)
        unit.boot()
        assert unit.file.read_text() == unit.chip.name
        assert unit.key("rpmb").read_bytes() == unit.chip.key
        assert unit.key("data").stat().st_mode & 0o777 == 0o600
        keys |= {unit.chip.key, unit.key("data").read_bytes()}
        unit.power_off()
    assert len(keys) == 4

    # The second is now a blank unit, flashed with an image of the first.
    second.chip.key, second.chip.blocks = None, {}
    poke(second.keys, 0, content(first.keys))
    poke(second.data, 0, content(first.data))
    second.boot(status=1)
    second.run("reset")
    second.boot()
    assert not {second.chip.key, second.key("data").read_bytes()} & keys


def test_an_ordinary_boot_writes_nothing_to_the_keys(new_unit):
    unit = used(new_unit())
    unit.power_off()
    before = digest_of(unit.keys)
    unit.boot()
    unit.power_off()
    assert digest_of(unit.keys) == before


def test_a_volume_that_fails_to_open_is_never_formatted(new_unit):
    unit = new_unit()
    unit.boot()
    unit.close_volumes()
    old = content(unit.data)
    good = content(used(unit).data)

    def refuses(status):
        before = digest_of(unit.data), unit.chip.blocks.copy()
        unit.boot(status)
        assert (digest_of(unit.data), unit.chip.blocks) == before

    for status, bytes_ in ((6, old), (4, bytes(len(good))), (8, good[:8192] + bytes(8 * MIB))):
        poke(unit.data, 0, bytes_)
        refuses(status)
    poke(unit.data, 0, good)
    unit.chip.bus = lambda frame: None
    refuses(7)
    unit.chip.bus = unit.chip.execute

    key = unit.key("data").read_bytes()
    unit.key_to_change("data").write_bytes(os.urandom(32))
    refuses(2)
    unit.key_to_change("data").unlink()
    refuses(1)
    unit.key_to_change("data").write_bytes(key)

    # As after a reflash of the keys partition.
    unit.key("rpmb").rename(unit.root / "keys/aside")
    unit.run("reset")
    refuses(5)
    (unit.root / "keys/aside").rename(unit.key_to_change("rpmb"))
    (unit.root / "keys/format").unlink()
    unit.boot()
    assert unit.file.read_text() == "precious"


def test_slots_are_updated_in_turn_and_keep_the_data(new_unit):
    unit = used(new_unit())
    system, first = unit.root / "run/system", {}
    for release, slot in enumerate("aba"):
        system.write_bytes(bytes([release + 1]) * 65536)
        unit.run("update", slot, "/run/system")
        first.setdefault(slot, content(unit.slots["ab".index(slot)]))
        unit.boot()
        unit.run("open-slot", slot)
        assert peek(Path("/dev/mapper", slot), 0, 65536) == system.read_bytes()
        assert unit.file.read_text() == "precious"
        key = unit.key(slot).read_bytes()
        unit.run("update", slot, "/run/system", status=5)
        assert unit.key(slot).read_bytes() == key

    unit.close_volumes()
    before = state(unit), unit.key("b").read_bytes()
    unit.run("update", "data", "/run/system", status=1)
    unit.run("update", "b", "/run/absent", status=2)
    assert (state(unit), unit.key("b").read_bytes()) == before
    for stale, status in ((first["a"], 2), (first["b"], 2)):
        poke(unit.slots[0], 0, stale)
        unit.run("open-slot", "a", status=status)
    unit.run("open-slot", "b")


def test_a_reset_leaves_the_old_data_no_way_back(new_unit):
    unit = used(new_unit())
    old, old_key, chip_key = content(unit.data), unit.key("data").read_bytes(), unit.chip.key
    unit.run("reset")
    # That advice would free the new volume's counter.
    assert "counter release" not in unit.boot().stderr
    assert not unit.file.exists()
    assert unit.key("data").read_bytes() != old_key
    assert (unit.chip.key, unit.chip.requests.count(PROGRAM_KEY)) == (chip_key, 1)

    unit.close_volumes()
    poke(unit.data, 0, old)
    unit.boot(status=2)
    unit.key_to_change("data").write_bytes(old_key)
    unit.boot(status=7)


def test_a_returned_unit_is_read_unchanged_and_then_wiped(new_unit):
    unit = used(new_unit())
    for bus, counter in ((unit.chip.execute, "rpmb"), (lambda frame: None, "ignored")):
        before, writes = state(unit), unit.chip.requests.count(WRITE)
        unit.chip.bus = bus
        assert f"counter:               {counter}\n" in unit.run("inspect").stdout
        assert unit.file.read_text() == "precious"
        unit.close_volumes()
        assert (state(unit), unit.chip.requests.count(WRITE)) == (before, writes)

    unit.chip.bus = unit.chip.execute
    unit.run("wipe")
    assert not unit.key("data").exists()
    assert not any(content(unit.data)) and not any(unit.chip.blocks[0])
    unit.boot()
    assert not unit.file.exists()


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("occasion", ["first boot", "reset"])
def test_a_power_cut_at_any_step_is_mended_by_the_next_boot(root, keep, cleanup, image, occasion):
    keys, data, chip = keep(Disk(2 * MIB)), keep(Disk(8 * MIB)), keep(Emmc(blank=True))
    # The page asks this of the drive: ext4 cannot do without its superblock.
    keys.tears = False
    poke(Path(keys.path), 0, image)
    unit = Unit(root, chip, keys.path, data.path)
    cleanup.callback(unit.power_off)
    if occasion == "reset":
        used(unit).run("reset")
        unit.power_off()

    # A step is a run of durable writes to one of the three. Its middle and its end are tried.
    steps = []

    def watch(part):
        def witness(now):
            if not steps or steps[-1][0] is not part:
                steps.append((part, [each.save() for each in (keys, data, chip)], chip.key, []))
            steps[-1][-1].append(now)

        part.witness = witness

    for part in (keys, data, chip):
        watch(part)
    unit.boot()
    for part in (keys, data, chip):
        part.witness = lambda now: None
    assert len(steps) > 10

    for part, saved, chip_key, states in steps:
        count = 2 * lab.SCALE
        for index in {(len(states) - 1) * (n + 1) // count for n in range(count)}:
            unit.power_off()
            chip.key = chip_key
            for each, before in zip((keys, data, chip), saved, strict=True):
                each.restore(states[index] if each is part else before)
            drop_cache(keys.path)
            drop_cache(data.path)
            unit.boot()
            assert not unit.file.exists() and not (root / "keys/format").exists()
            assert unit.key("rpmb").read_bytes() == chip.key
    print(f"{len(steps)} steps")
