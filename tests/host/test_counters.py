# SPDX-License-Identifier: GPL-2.0
"""Counters behind the kernel's real drivers, across sleep, reboots and a power cut."""

import re
from pathlib import Path

import pytest
from steps import SHELL, check
from tool import MIB, dump, make_key, sparse

import lab

STACKED = r"""
lower=/dev/drive0 upper=/dev/mapper/drive0
open_upper() { strongbox open $upper upper $key --counter dev:16:/dev/drive1 "$@"; }

if [ "$STRONGBOX_BOOT" = 1 ]; then
    format $lower --counter dev:0:/dev/drive1
    open $lower --seal 3600
    format $upper --counter dev:16:/dev/drive1
    open_upper --seal 3600
    # The lower table is now the newer one.
    dmsetup table drive0 | dmsetup reload drive0
    dmsetup resume drive0
    put upper flushed
    save $lower
    echo unflushed | dd of=/dev/mapper/upper bs=4K oflag=direct conv=sync status=none
    busybox reboot -f
fi

open $lower --readonly
open_upper --readonly
holds upper unflushed
for name in drive0 upper; do dmsetup status $name | grep -q ' last_close=clean '; done
close upper
close $lower
# Upper: 2 at open, 1 at the reboot. Lower: 2, 1 at the reload, then 1 before and 2 after that.
value() { strongbox counter probe dev:$1:/dev/drive1 | sed -n 's/ *value: *//p'; }
[ "$(value 16)" = 3 ]
[ "$(value 0)" = 6 ]
restore $lower
refused $lower
"""

STUCK = r"""
if [ "$STRONGBOX_BOOT" = 1 ]; then
    # One volume's flush waits for a counter that has died. The other's drive does not answer.
    linear() { dmsetup create $1 --table "0 $(blockdev --getsz $2) linear $2 0"; }
    linear counter /dev/drive1
    linear silent /dev/drive2
    format /dev/mapper/silent --counter none
    strongbox open /dev/mapper/silent idle $key --counter none
    dmsetup suspend silent
    echo 1 >/sys/module/dm_strongbox/parameters/overdue_wait_seconds
    echo 3600 >/sys/module/dm_strongbox/parameters/overdue_fail_seconds
    format /dev/drive0 --counter dev:0:/dev/mapper/counter
    open /dev/drive0 --counter dev:0:/dev/mapper/counter --seal 0
    dmsetup wipe_table -f counter
    put /dev/drive0 old
    until dmsetup status drive0 | grep -q flushes=waiting; do sleep 0.2; done
    put /dev/drive0 held || true &
    sleep 1
    kill -0 $!
    busybox reboot -f
fi

open /dev/drive0 --counter dev:0:/dev/drive1
grep -q 'not closed cleanly' /tmp/said
holds /dev/drive0 held
close /dev/drive0
"""

THREE_COUNTERS = r"""
volumes='/dev/mmcblk0 /dev/drive0 /dev/drive1'
chip=--rpmb-key-file=$SCRATCH/chip

exits 7 'is blank' format /dev/mmcblk0 $chip
exits 0 'now has the key' strongbox counter provision -q $chip
exits 7 'holds another key' format /dev/mmcblk0 --rpmb-key-file "$SCRATCH/key"
exits 0 'counter is rpmb:emmc-' format /dev/mmcblk0 $chip
save /dev/mmcblk0
open /dev/mmcblk0 $chip
close /dev/mmcblk0
restore /dev/mmcblk0
refused /dev/mmcblk0 $chip
strongbox recover /dev/mmcblk0 $key $chip --accept-rollback

echo freezer >/sys/power/pm_test
echo 0 >/sys/module/suspend/parameters/pm_test_delay
format /dev/drive0 --counter tpm
format /dev/drive1 --counter dev:0:/dev/drive2
for volume in $volumes; do
    open $volume $chip --seal 3600
    put $volume awake
    if sealed $volume; then false; fi
done

# The seal of a stacked volume waits for the one beneath, which can still be reloaded.
format /dev/drive3 --counter none
open /dev/drive3 --seal 3600
format /dev/mapper/drive3 --counter none
strongbox open /dev/mapper/drive3 upper $key --counter none --seal 3600
put upper awake
dmsetup suspend drive3
echo freeze >/sys/power/state &
until grep -q sbx_commit /proc/$!/stack; do kill -0 $! || { false; break; }; sleep 1; done
dmsetup table drive3 | dmsetup reload drive3
dmsetup resume drive3
wait $!
for volume in $volumes drive3 upper; do sealed $volume; done

exits 1 'busy' tee /sys/power/state <<<disk
dmesg | grep -q 'refusing to hibernate'

for volume in $volumes; do
    put $volume flushed
    dmsetup status "${volume##*/}"
done
busybox poweroff -f
"""

BEFORE_THE_CUT = r"""
exits 7 'has no eMMC' format /dev/drive0 --counter rpmb
exits 0 'counter is tpm:0x1' format /dev/drive0

open /dev/drive0 --seal flush
put /dev/drive0 old
save /dev/drive0
put /dev/drive0 new
sync "$SCRATCH/drive0"
echo sealed
sleep 600
"""

AFTER_THE_CUT = r"""
open /dev/drive0 --readonly
holds /dev/drive0 new
close /dev/drive0
restore /dev/drive0
refused /dev/drive0
strongbox recover /dev/drive0 $key --accept-rollback
open /dev/drive0
holds /dev/drive0 old
"""


def test_a_reboot_seals_volumes_that_are_stacked(tmp_path: Path) -> None:
    make_key(tmp_path / "key")
    drives = [sparse(tmp_path / "volume", 8 * MIB), sparse(tmp_path / "counters", MIB)]
    check(lab.boot("uml", SHELL + STACKED, drives=drives, scratch=tmp_path))


@pytest.mark.slow
def test_neither_a_dead_counter_nor_an_idle_volumes_drive_stops_a_reboot(tmp_path: Path) -> None:
    make_key(tmp_path / "key")
    drives = [sparse(tmp_path / f"image{n}", size * MIB) for n, size in enumerate((8, 1, 8))]
    check(lab.boot("uml", SHELL + STUCK, drives=drives, scratch=tmp_path, timeout=120))


def recorded_value(image: Path) -> int:
    return int.from_bytes(image.read_bytes().partition(b"SBXCOUNT")[2][:8], "little")


@pytest.mark.slow
def test_an_emmc_a_tpm_and_a_device_are_sealed_for_sleep_and_power_off(tmp_path: Path) -> None:
    make_key(tmp_path / "key")
    make_key(tmp_path / "chip")
    emmc = lab.Emmc(tmp_path / "emmc", size=4 * MIB)
    drives = [sparse(tmp_path / f"image{n}", size * MIB) for n, size in enumerate((3, 3, 1, 8))]
    with lab.Machine(
        "smp",
        SHELL + THREE_COUNTERS,
        drives=drives,
        emmc=emmc,
        tpm=tmp_path / "tpm",
        scratch=tmp_path,
        memory=512,
        cpus=1,
        # It slows the boot, and has nothing to say of a guest that ends with volumes open.
        kernel_arguments=["kmemleak=off"],
        timeout=900,
    ) as machine:
        result = machine.wait()
    story = f"{result.output}\n{result.explain()}"
    assert result.faults == ["the guest died before its script ended"], story
    assert "failed:" not in result.output and "cannot seal" not in result.console, story

    sealed = [int(version) + 1 for version in re.findall(r" version=(\d+)", result.output)]
    on_the_tpm = dump(drives[0])["commit"]["version"]
    assert sealed == [recorded_value(emmc.image), on_the_tpm, recorded_value(drives[2])], story


@pytest.mark.slow
def test_a_tpm_outlasts_a_power_cut_under_debians_kernel(tmp_path: Path) -> None:
    make_key(tmp_path / "key")
    hardware = {
        "drives": [sparse(tmp_path / "image", 4 * MIB)],
        "tpm": tmp_path / "tpm",
        "scratch": tmp_path,
        "memory": 512,
        "cpus": 1,
        "timeout": 600,
    }
    with lab.Machine("debian", SHELL + BEFORE_THE_CUT, **hardware) as machine:
        machine.wait_for("sealed\n")
        assert "failed:" not in machine.cut_power().output, machine.output
    result = lab.boot("debian", SHELL + AFTER_THE_CUT, **hardware)
    check(result)


def test_disks_with_one_serial_number_keep_their_own_counters(tmp_path):
    """All of User-Mode Linux's have the same."""
    script = """
        set -e
        [ "$(cat /sys/block/ubda/serial)" = "$(cat /sys/block/ubdb/serial)" ]
        head -c 32 /dev/urandom >/tmp/key
        for n in 0 1; do
            strongbox format /dev/drive$n --counter dev:$((n * 16)):/dev/drive2 \\
                --no-keyslots --volume-key-file /tmp/key
        done
        for n in 0 1 0; do
            strongbox open /dev/drive$n box --volume-key-file /tmp/key
            dmsetup status box | grep -q ' rw '
            strongbox close box
        done
    """
    drives = [sparse(tmp_path / name) for name in ("first", "second", "counters")]
    result = lab.boot("uml", script, drives=drives)
    assert result.status == 0, result.output
