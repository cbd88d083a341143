# SPDX-License-Identifier: GPL-2.0
"""tools/power/. The guests have no battery, so a directory stands in for the kernel's supplies."""

import shutil
from pathlib import Path

import pytest
from switching import Box, holding, nugget
from volumes import run

# These test programs, which the kernel's checkers would only slow down.
pytestmark = pytest.mark.guests("uml")

POWER = Path(__file__).parents[2] / "tools/power"
WEAK, STRONG = "chacha8", "aes256-ctr"
BATTERY = {"type": "Battery", "present": 1}
PLUGGED, UNPLUGGED = {"type": "Mains", "online": 1}, {"type": "Mains", "online": 0}


@pytest.fixture
def box(new_volume):
    return Box(new_volume, "--crypt", STRONG).put()


@pytest.fixture
def power(tmp_path):
    def event(config, *supplies, options=()):
        directory, file = tmp_path / "supplies", tmp_path / "power.conf"
        shutil.rmtree(directory, ignore_errors=True)
        for number, attributes in enumerate(supplies):
            (directory / f"supply{number}").mkdir(parents=True)
            for name, value in attributes.items():
                (directory / f"supply{number}" / name).write_text(f"{value}\n")
        if config is not None:
            file.write_text(config)
        variables = (f"STRONGBOX_POWER_CONF={file}", f"STRONGBOX_POWER_SUPPLIES={directory}")
        return run("env", *variables, "strongbox-power", *options, check=False)

    return event


def policy(box):
    status = box.status()
    return status["crypt"], status["forward"]


def test_battery_and_back(box, power):
    config = f"# a comment\n\n{box.name}\t{WEAK} {STRONG} converge# another\r\n"
    assert WEAK in power(config, BATTERY, UNPLUGGED).stdout
    box.put(nugget(1)[:2])
    box.wait_for_jobs()
    assert box.crypts() == holding(STRONG) | holding(WEAK, nugget(1)[:2])

    assert STRONG in power(config, BATTERY, PLUGGED).stdout
    box.wait_for_jobs()
    assert box.crypts() == holding(STRONG)
    before = box.status()
    assert power(config, BATTERY, PLUGGED).returncode == 0
    assert box.status() == before


def test_a_sweep_never_goes_on_into_the_batterys_crypt(box, power):
    box.order("crypt chacha20")
    box.stop_midway("converge start", "converge")
    power(f"{box.name} {WEAK} chacha20", BATTERY, UNPLUGGED)
    box.reload()
    box.wait_for_jobs()
    assert policy(box) == (WEAK, "off") and WEAK not in box.flakes()


def test_which_supplies_mean_battery(box, power):
    mouse = BATTERY | {"scope": "Device"}
    for supplies, expected in [
        ((BATTERY, UNPLUGGED, {"type": "USB", "online": 0}), (WEAK, "off")),
        ((BATTERY, UNPLUGGED, {"type": "USB", "online": 2}), (STRONG, "reread")),
        ((BATTERY, UNPLUGGED, PLUGGED | {"scope": "Device"}), (WEAK, "off")),
        ((), (STRONG, "reread")),
        ((mouse, UNPLUGGED), (STRONG, "reread")),
        ((BATTERY | {"present": 0}, UNPLUGGED), (STRONG, "reread")),
        ((BATTERY, {"type": "Mains"}), (STRONG, "reread")),
        ((BATTERY,), (STRONG, "reread")),
    ]:
        assert power(f"{box.name} {WEAK} {STRONG} reread", *supplies).returncode == 0
        assert policy(box) == expected, supplies


def test_it_is_off_without_a_file_and_with_the_example(box, power):
    example = (POWER / "strongbox-power.conf.example").read_text().replace("data", box.name)
    for config in (None, example):
        result = power(config, BATTERY, UNPLUGGED)
        assert (result.returncode, result.stdout, policy(box)) == (0, "", (STRONG, "write"))


def test_a_bad_line_is_named_and_the_others_still_count(box, power):
    lines = [f"closed {WEAK} {STRONG}", "short a", "x a b sometimes", f"{box.name} rot13 {STRONG}"]
    result = power("\n".join([*lines, f"{box.name} {WEAK} {STRONG}"]), BATTERY, UNPLUGGED)
    assert result.returncode == 1 and len(result.stderr.splitlines()) == 3
    assert all(text in result.stderr for text in (":2: expected", ":3: expected", "Unknown crypt"))
    assert policy(box) == (WEAK, "off")


def test_lines_are_read_as_in_the_strongboxtab(box, power):
    escaped = f"\\{ord(box.name[0]):03o}{box.name[1:]}"
    assert power(f"\ufeff{escaped} {WEAK} {STRONG}", BATTERY, UNPLUGGED).returncode == 0
    assert policy(box) == (WEAK, "off")
    result = power(f"# old\r{box.name} {WEAK} {STRONG}\r", BATTERY, PLUGGED)
    assert result.returncode == 1 and ":1: A CR stands alone" in result.stderr


def test_quotes_and_case_change_nothing(box, power):
    line = f'"/dev/mapper/{box.name}" {WEAK.upper()} \'{STRONG.title()}\' "ReRead"'
    for supply, expected in ((UNPLUGGED, (WEAK, "off")), (PLUGGED, (STRONG, "reread"))):
        assert power(line, BATTERY, supply).returncode == 0
        assert policy(box) == expected
    assert power(line, BATTERY, PLUGGED).stdout == ""
    result = power(f"{box.name.upper()} {WEAK} {STRONG}", BATTERY, UNPLUGGED)
    assert result.returncode == 1 and "letter case counts" in result.stderr


@pytest.mark.parametrize("options", [(), ("--check",)])
def test_the_whole_file_is_checked_whatever_is_open_or_plugged_in(box, power, options):
    lines = [f"closed chacha9 {STRONG}", f"{box.name} {WEAK} chacha20", f"{box.name} {WEAK} {WEAK}"]
    result = power("\n".join(lines), BATTERY, PLUGGED, options=options)
    assert result.returncode == 1
    assert ":1: Unknown crypt `chacha9`" in result.stderr
    assert f":3: The name {box.name} is taken by line 2" in result.stderr
    assert policy(box)[0] == (STRONG if options else "chacha20")


@pytest.mark.skipif(not shutil.which("udevadm"), reason="udevadm is not installed")
def test_udev_starts_the_unit_for_a_volume_once_the_file_exists(box, tmp_path, cleanup):
    other = box.name + "-other"
    run("dmsetup", "create", other, "--table", "0 8 zero")
    cleanup.callback(run, "dmsetup", "remove", other)
    run("dmsetup", "rename", box.name, "--setuuid", "STRONGBOX-0-test")
    (tmp_path / "etc/udev/rules.d").mkdir(parents=True)
    shutil.copy(POWER / "90-strongbox-power.rules", tmp_path / "etc/udev/rules.d")
    (tmp_path / "empty").mkdir()

    def starts(name):
        minor = run("dmsetup", "info", "-c", "--noheadings", "-o", "minor", name).stdout.strip()
        script = (
            f"mount --bind {tmp_path}/etc /etc; mount --bind {tmp_path}/empty /lib/udev/rules.d;"
            f"udevadm test --action=change /sys/block/dm-{minor}"
        )
        result = run("unshare", "--mount", "sh", "-ec", script)
        return "restart strongbox-power.service" in result.stdout + result.stderr

    assert not starts(box.name)
    (tmp_path / "etc/strongbox-power.conf").touch()
    assert starts(box.name) and not starts(other)
