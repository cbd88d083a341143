# SPDX-License-Identifier: GPL-2.0
"""QEMU's eMMC under Debian's own kernels, none of which has CONFIG_RPMB."""

import pytest
from steps import SHELL, check
from tool import MIB, make_key, sparse

import lab

pytestmark = pytest.mark.slow

STORY = r"""
chip=--rpmb-key-file=$SCRATCH/chip
card=/dev/mmcblk0 other=/dev/drive0
[ ! -e /sys/class/rpmb ]

if [ "$STRONGBOX_BOOT" = 2 ]; then
    open $card $chip --readonly
    holds $card last
    dmsetup status mmcblk0 | grep -q ' last_close=clean '
    close $card
    restore $card
    refused $card $chip
    exit
fi

exits 0 'now has the key' strongbox counter provision -q $chip
exits 0 'counter is rpmb:emmc-' format $card --counter rpmb $chip
format $other --counter rpmb $chip

# The tool runs from a stick, and the kernel loads the module when asked.
mkdir /tmp/stick
mount -t tmpfs stick /tmp/stick
cp "$(command -v strongbox)" /lib/x86_64-linux-gnu/libc.so.6 /tmp/stick
busybox rmmod dm_strongbox
printf '#!/bin/sh\ncase $3 in dm-strongbox) exec insmod %s;; esac\nexec %s "$@"\n' \
    $STRONGBOX_MODULES/dm-strongbox.ko /run/lab/bin/modprobe >/tmp/modprobe
chmod +x /tmp/modprobe
echo /tmp/modprobe >/proc/sys/kernel/modprobe
LD_LIBRARY_PATH=/tmp/stick /tmp/stick/strongbox open $other drive0 $key $chip --seal flush
umount /tmp/stick
exits 1 '' sh -c 'echo; busybox pidof strongbox'

# A seal is one batch of commands, and so one request to the driver.
trace=/sys/kernel/debug/tracing
put $other first
echo 1 >$trace/events/mmc/mmc_request_start/enable
put $other second
echo 0 >$trace/events/mmc/mmc_request_start/enable
[ "$(grep -o 'cmd_opcode=\(18\|25\)' $trace/trace | tr -d 'a-z_=\n')" = 252518 ]

# First the card's driver lets go of it, and then the host's, which makes a new card.
close $other
open $other $chip --seal 3600
for driver in /sys/bus/mmc/drivers/mmcblk /sys/bus/pci/drivers/sdhci-pci; do
    # There the host's driver puts the card to sleep as it leaves, and QEMU aborts.
    [ "$STRONGBOX_GUEST:${driver##*/}" != debian-newest:sdhci-pci ] || continue
    device=$(basename $driver/*:*)
    echo $device >$driver/unbind
    put $other $device
    exits 1 'output error' dmsetup message drive0 0 seal
    echo $device >$driver/bind
    until [ -e /dev/mmcblk0rpmb ]; do sleep 0.1; done
    dmsetup message drive0 0 seal
    dmsetup status drive0 | grep -q ' unsealed=0 '
done
close $other

# Pages go to the volume and come back while it seals as often as it can.
open $other $chip --seal 0
mkswap -q /dev/mapper/drive0
swapon /dev/mapper/drive0
(while [ ! -e /tmp/enough ]; do dmsetup message drive0 0 seal; sleep 1; done) &
head -c 1M /dev/urandom >/tmp/piece
mount -t tmpfs -o size=1G big /mnt
for piece in $(seq $(($(awk '/^MemAvailable/ { print $2 }' /proc/meminfo) / 1024 + 16))); do
    cat /tmp/piece
done >/mnt/big
head -c 1M /mnt/big | cmp - /tmp/piece
touch /tmp/enough
wait $!
umount /mnt
swapoff /dev/mapper/drive0
[ "$(awk '/^pswpout/ { print $2 }' /proc/vmstat)" -gt 2048 ]
dmsetup status drive0 | grep -q ' seal_errors=0 '
close $other

# Linux goes as far as freezing every process: QEMU aborts if its card is put to sleep.
open $card $chip --seal 3600
put $card awake
echo freezer >/sys/power/pm_test
echo 0 >/sys/module/suspend/parameters/pm_test_delay
echo freeze >/sys/power/state
sealed $card
save $card
put $card last
if sealed $card; then false; fi
busybox reboot -f
"""


@pytest.mark.parametrize("guest", ["debian-5.10", "debian-oldest", "debian", "debian-newest"])
def test_an_rpmb_needs_no_daemon_and_no_extra_command(tmp_path, guest):
    make_key(tmp_path / "key")
    make_key(tmp_path / "chip")
    hardware = {
        "drives": [sparse(tmp_path / "image", 128 * MIB)],
        "emmc": lab.Emmc(tmp_path / "emmc", size=4 * MIB),
        "memory": 256,
    }
    result = lab.boot(guest, SHELL + STORY, scratch=tmp_path, timeout=600, **hardware)
    check(result)
    assert (tmp_path / ".lab/boots").read_text() == "\n\n"
