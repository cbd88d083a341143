# SPDX-License-Identifier: GPL-2.0
"""Runs the commands of Documentation/backup.md as they stand, with LVM's own tools in a guest."""

import re
import shlex
import textwrap

from tool import CHEAP

import lab
from lab import packages, sysroot
from lab.cache import CHECKOUT

SETUP = f"""
    set -eEu
    trap 'echo "failed: $BASH_COMMAND"' ERR
    cd /tmp
    lvcreate() {{ lvm lvcreate "$@"; }}
    lvconvert() {{ lvm lvconvert --interval 1 "$@"; }}
    strongbox() {{ command strongbox "$@" <<<secret; }}
    exits() {{ local status=0; "${{@:2}}" || status=$?; [ $status = "$1" ]; }}
    drive() {{ truncate -s "$2" "$1"; losetup --find --show "$1"; }}
    is() {{ [ "$(dmsetup status "$1" | cut -d' ' -f4)" = "$2" ]; }}
    reads() {{ [ "$(debugfs -R 'cat report' /dev/mapper/data 2>/dev/null)" = "$1" ]; }}

    export LVM_SYSTEM_DIR=/tmp/lvm
    mkdir lvm /mnt/data /mnt/old /mnt/backup
    echo 'activation {{ udev_sync = 0 udev_rules = 0 monitoring = 0 }}
          devices {{ obtain_device_list_from_udev = 0 scan_lvs = 0 }}
          backup {{ backup = 0 archive = 0 }}' >lvm/lvm.conf
    lvm vgcreate vg $(drive one 160M)
    lvm vgcreate vg2 $(drive two 8M)
    for name in data new spare; do lvcreate -n $name -L 16M vg; done
    lvcreate -n counters -L 4M vg2
    strongbox format /dev/vg/data --counter dev:0:/dev/vg2/counters --label lv {" ".join(CHEAP)}
    strongbox open LABEL=lv data
    mkfs.ext4 -q /dev/mapper/data
    mount /dev/mapper/data /mnt/data
    echo monday >/mnt/data/report
"""

# What must hold after the commands under each heading.
AFTER = {
    "Take a snapshot": """
        echo tuesday >/mnt/data/report
        sync /mnt/data/report
        dmsetup message data 0 seal
        exits 4 strongbox dump LABEL=lv 2>said
        [ "$(grep '^ ' said | sort | xargs)" = "/dev/mapper/vg-data /dev/mapper/vg-monday" ]
    """,
    "Look into it": """
        [ "$(cat /mnt/data/report /mnt/data/report.monday | xargs)" = "tuesday monday" ]
    """,
    "Keep an image": """
        umount /mnt/data
        strongbox close data
        exits 6 strongbox open /dev/vg/monday old
        strongbox open /dev/vg/data data
        reads tuesday
        mount /dev/mapper/data /mnt/data
    """,
    "Go back to the snapshot": """
        [ "$(cat /mnt/data/report)" = monday ]
        echo wednesday >/mnt/data/report
    """,
    "Move to another drive": """
        is data rw
        reads wednesday
    """,
    "Restore an image to another drive": """
        is data rw
        reads monday
    """,
    "Restore without the counter": """
        is data rw
        reads monday
        strongbox close data
        exits 6 strongbox open /dev/vg/data data
        exits 6 strongbox open /dev/vg/new data
        strongbox open /dev/vg/spare data
        is data rw
    """,
}


def test_the_commands_of_the_page_on_backups_work() -> None:
    page = (CHECKOUT / "Documentation/backup.md").read_text()
    steps = dict(re.findall(r"^## (.+)\n\n((?:    .+\n)+)", page, re.MULTILINE))
    assert list(steps) == list(AFTER)
    assert "".join(steps.values()) == "".join(re.findall(r"^    .+\n", page, re.MULTILINE))

    # Unpacked, since installing it would start daemons and change the host's initramfs.
    lvm = sysroot.program(sysroot.unpack("stacks", packages.STACKS), "../sbin/lvm")
    script = f'lvm() {{ {shlex.join(lvm)} "$@"; }}\n{SETUP}'
    script += "".join(steps[heading] + textwrap.dedent(AFTER[heading]) for heading in steps)
    result = lab.boot("uml", script)
    assert result.status == 0, f"{result.output}\n{result.console[-3000:]}"
