# SPDX-License-Identifier: GPL-2.0
"""Volumes on LVM, md RAID 1 and NBD, set up by those systems' own tools inside the guest."""

import shlex
from pathlib import Path

import pytest
from tool import CHEAP

import lab
from lab import packages, sysroot

PROGRAMS = ("sbin/lvm", "sbin/mdadm", "sbin/nbd-client", "bin/nbd-server")

PRELUDE = f"""
    set -eu
    trap 'echo "failed: $BASH_COMMAND"' ERR
    set -E
    cd /tmp
    printf secret >key
    drive() {{ truncate -s "$2" "$1"; losetup --find --show "$1"; }}
    counter=dev:0:$(drive counter 1M)
    format() {{ strongbox format "$1" --counter $counter --key-file key {" ".join(CHEAP)}; }}
    open() {{
        strongbox open "$1" box --counter $counter --key-file key --allow-discards "${{@:2}}"
    }}
    close() {{ strongbox close box; }}
    # Checks all that earlier calls wrote, then runs this many random operations.
    seed=0
    exercise() {{ model /dev/mapper/box state $((++seed)) "$1" 2 >/dev/null; }}
    rolled_back() {{ local status=0; open "$1" || status=$?; [ $status = 6 ]; }}
"""

NO_UDEV = """
    export MDADM_NO_UDEV=1 LVM_SYSTEM_DIR=/tmp/lvm
    mkdir /tmp/lvm
    echo 'activation { udev_sync = 0 udev_rules = 0 monitoring = 0 }
          devices { obtain_device_list_from_udev = 0 scan_lvs = 0 }
          backup { backup = 0 archive = 0 }' >/tmp/lvm/lvm.conf
"""

LVM = """
    lvm vgcreate -s 1M group $(drive one 64M) $(drive two 64M)
    lvm lvcreate -n base -L 16M --stripes 2 group
    format /dev/group/base
    open /dev/group/base
    exercise 100
    close

    lvm lvcreate --snapshot -n old -L 20M group/base
    open /dev/group/base
    exercise 100
    close
    rolled_back /dev/group/old
    lvm lvremove -y group/old

    # Grown while it is open, and with LVM above it too.
    open /dev/group/base
    exercise 0
    before=$(blockdev --getsz /dev/mapper/box)
    lvm lvextend -L +32M group/base
    strongbox resize box
    [ $(blockdev --getsz /dev/mapper/box) -gt $((before + 40000)) ]
    lvm vgcreate -y -s 1M inner /dev/mapper/box
    lvm lvcreate -n files -l 100%FREE inner
    mkfs.ext4 -q -d "$STRONGBOX_CHECKOUT/Documentation" /dev/inner/files
    lvm vgchange -an inner
    close
    open /dev/group/base
    lvm vgchange -ay inner
    mount /dev/inner/files /mnt
    diff -r -x lost+found "$STRONGBOX_CHECKOUT/Documentation" /mnt
"""

RAID = """
    one=$(drive one 20M) two=$(drive two 20M)
    synced() { until [ $(</sys/block/md0/md/degraded) = 0 ]; do sleep 0.1; done; }
    mdadm --create /dev/md0 --run --level 1 --raid-devices 2 --bitmap none $one $two
    format /dev/md0
    open /dev/md0
    exercise 100
    mdadm /dev/md0 --fail $one
    exercise 100
    close
    mdadm --stop /dev/md0

    # The member that dropped out is an old copy.
    mdadm --assemble /dev/md0 --run --readonly $one
    status=0
    open /dev/md0 --readonly || status=$?
    [ $status = 6 ]
    mdadm --stop /dev/md0

    # Rebuilt under load, it holds everything by itself.
    mdadm --assemble /dev/md0 --run $two
    open /dev/md0
    mdadm --zero-superblock $one
    mdadm /dev/md0 --add $one
    exercise 100
    synced
    mdadm /dev/md0 --fail $two
    close
    open /dev/md0
    exercise 0
    close
    mdadm --stop /dev/md0
"""

NBD = """
    truncate -s 16M export
    printf '%s\\n' [generic] unixsock=/tmp/socket [disk] exportname=/tmp/export \\
        flush=true fua=true >nbd.conf
    nbd-server -C /tmp/nbd.conf -p /tmp/nbd.pid
    until [ -S socket ]; do sleep 0.1; done
    connect() {
        nbd-client -unix /tmp/socket -name disk /dev/nbd0
        until [ $(</sys/block/nbd0/size) != 0 ]; do sleep 0.1; done
    }
    disconnect() {
        nbd-client -d /dev/nbd0
        while [ -e /sys/block/nbd0/pid ]; do sleep 0.1; done
    }
    connect
    format /dev/nbd0
    open /dev/nbd0
    exercise 100
    close
    cp export old
    open /dev/nbd0
    exercise 100
    close
    disconnect
    cp export new

    # The server goes back between two sessions.
    cp old export
    connect
    rolled_back /dev/nbd0
    cmp old export
    disconnect

    # And in the midst of one.
    cp new export
    connect
    open /dev/nbd0
    exercise 0
    dd if=old of=export conv=notrunc status=none
    status=0
    strongbox verify box >/dev/null || status=$?
    [ $status = 8 ]
    close
    disconnect
"""


def programs() -> str:
    """Shell functions. The packages would start daemons and change the host's initramfs."""
    root = sysroot.unpack("stacks", packages.STACKS)
    return NO_UDEV + "".join(
        f'{Path(path).name}() {{ {shlex.join(sysroot.program(root, f"../{path}"))} "$@"; }}\n'
        for path in PROGRAMS
    )


@pytest.mark.parametrize("script", [LVM, RAID, NBD], ids=["lvm", "raid1", "nbd"])
def test_data_lasts_and_an_old_copy_is_refused(script: str) -> None:
    result = lab.boot("uml", programs() + PRELUDE + script)
    assert result.status == 0, f"{result.output}\n{result.console[-3000:]}"
    assert "has been rolled back" in result.output
