# SPDX-License-Identifier: GPL-2.0
"""A volume on Ceph RBD, by the commands of Documentation/remote.md as they stand.

The cluster has one monitor and one storage daemon, on the guest's loopback.
"""

import re
import textwrap
from pathlib import Path

import pytest
from tool import CHEAP, MIB, sparse

import lab
from lab import packages, sysroot
from lab.cache import CHECKOUT

FSID = "5f0c1f0e-6f43-4c0b-9d0e-5b0b0b0b0b0b"
OSD = "0b0b0b0b-6f43-4c0b-9d0e-5b0b0b0b0b0b"

SETTINGS = f"""
[global]
fsid = {FSID}
mon_host = v1:127.0.0.1:6789
public_addr = 127.0.0.1
cluster_addr = 127.0.0.1
ms_bind_msgr2 = false
auth_cluster_required = none
auth_service_required = none
auth_client_required = none
osd_pool_default_size = 1
osd_pool_default_pg_autoscale_mode = off
osd_crush_chooseleaf_type = 0
run_dir = /tmp/ceph
crash_dir = /tmp/ceph
admin_socket =
log_file = /tmp/ceph/$name.log
pid_file = /tmp/ceph/$name.pid
[mon]
mon_data = /tmp/ceph/mon
mon_cluster_log_to_file = false
[osd]
osd_data = /tmp/ceph/osd
bluestore_block_path = /dev/drive0
osd_op_queue = wpq
crush_location = root=default host=guest
"""

CLUSTER = f"""
    set -eEu
    trap 'echo "failed: $BASH_COMMAND"; tail -n 8 /tmp/said /tmp/ceph/osd*.log' ERR
    cd /tmp
    # Requests wait for as long as an emulated daemon takes to start.
    echo 0 >/proc/sys/kernel/hung_task_timeout_secs
    modprobe rbd
    mkdir -p ceph/mon ceph/osd /mnt/ceph
    mount --bind "$CEPH_ROOT" /mnt/ceph
    for name in dev proc sys tmp; do mount --rbind /$name /mnt/ceph/$name; done
    cp "$SCRATCH/ceph.conf" ceph
    inside() {{ CEPH_CONF=/tmp/ceph/ceph.conf chroot /mnt/ceph "$@"; }}

    inside monmaptool --create --fsid {FSID} --addv a '[v1:127.0.0.1:6789]' /tmp/ceph/monmap
    inside ceph-mon --mkfs -i a --monmap /tmp/ceph/monmap
    inside ceph-mon -i a
    inside ceph-osd --mkfs -i 0 --osd-uuid {OSD} --no-mon-config
    printf '%s\\n' 'osd new {OSD}' 'osd pool create pool 1' | inside ceph
    inside ceph-osd -i 0
"""

HOSTS = f"""
    # The guest has no udev to make the image's link.
    rbd() {{
        local link=/dev/rbd/${{*: -1}} node
        case "$1 $2" in
        "device map")
            node=$(inside rbd "$@" -o noudev,noshare) && ln -sf "$node" "$link" ;;
        "device unmap")
            inside rbd "$@" -o noudev && rm "$link" ;;
        *)
            inside rbd "$@" ;;
        esac
    }}
    strongbox() {{
        local more=
        case $1 in
        format) more="{" ".join(CHEAP)}" ;;
        open) more=--allow-discards ;;
        esac
        command strongbox "$@" $more <<<secret
    }}
    host=0
    other_host() {{ host=$((!host)); export STRONGBOX_STATE=/tmp/host$host; }}
    exits() {{ local status=0; "${{@:2}}" 2>said || status=$?; [ $status = "$1" ]; }}
    has() {{ dmsetup status "$1" | grep -q -- "$2"; }}
    # Checks all that earlier calls wrote, then runs this many random operations.
    exercise() {{ model /dev/mapper/data state $RANDOM "$1" 2 >/dev/null; }}
    RANDOM=1
    image=/dev/rbd/pool/data
    counters=/dev/disk/by-partlabel/counters
    mkdir -p ${{image%/*}} ${{counters%/*}}
    ln -s /dev/drive1 $counters
    other_host
"""

RESTARTS = """
    rounds() { wc -l <rounds; }
    await_rounds() {
        local goal=$(($(rounds) + $1))
        until [ $(rounds) -ge $goal ]; do kill -0 $load; sleep 0.2; done
    }
    : >rounds
    while [ ! -e stop ]; do exercise 60; echo >>rounds; done &
    load=$!
    for signal in TERM KILL; do
        await_rounds 1
        daemon=$(<ceph/osd.0.pid)
        kill -$signal $daemon
        while grep -qs '^State:.[^Z]' /proc/$daemon/status; do sleep 0.2; done
        # The outage must meet requests, and outlast the ten seconds that a seal may be late.
        sleep 20
        [ "$(xargs </sys/block/rbd0/inflight)" != "0 0" ]
        inside ceph-osd -i 0
        await_rounds 2
    done
    touch stop
    wait $load
    for field in ' rw ' ' fault=- ' ' lost_flakes=0 ' ' integrity_errors=0 ' ' seal_errors=0 '; do
        has data "$field"
    done
    strongbox verify data
"""

ROLLBACK = """
    strongbox close data
    rbd device unmap pool/data
    rbd snap create pool/data@old
    cp state state.old
    rbd device map --exclusive pool/data
    strongbox open $image data
    exercise 60
    strongbox close data
    rbd device unmap pool/data
    rbd snap rollback pool/data@old
    rbd device map --exclusive pool/data
    exits 6 strongbox open $image data
    grep -q 'has been rolled back' said
    mv state.old state
"""

# A current copy takes the image's name in /dev, and the image gets another. Then a snapshot does.
COPY = """
    exercise 0
    strongbox close data
    rbd device unmap pool/data
    rbd copy pool/data pool/copy
    rbd device map --exclusive pool/copy
    strongbox open /dev/rbd0 data
    has data ' ro '
    strongbox close data
    rbd device map --exclusive pool/data
    strongbox open /dev/rbd1 data
    has data ' rw '
    strongbox close data
    rbd device unmap pool/data
    rbd snap create pool/data@now
    rbd device map pool/data@now
    rbd device map --exclusive pool/data
    strongbox open /dev/rbd2 data
    has data ' rw '
"""

# What comes before and after the commands under each heading.
STEPS = {
    "Make a volume": ("", RESTARTS),
    "Go back to a snapshot": (ROLLBACK, COPY),
    "Move with a counter that both hosts reach": (
        """
        exits 30 rbd device map --exclusive pool/data
        exercise 60
        """,
        """
        has data ' last_close=clean'
        exercise 60
        """,
    ),
    "Move with a counter in the host": (
        """
        strongbox close data
        strongbox recover $image --rebind tpm
        dd if=$image of=old.img bs=4M iflag=direct conv=sparse
        strongbox open $image data
        exercise 60
        """,
        """
        has data ' rw .* counter=tpm '
        exercise 0
        strongbox close data
        other_host
        exits 7 strongbox open old.img old
        rbd device unmap pool/data
        """,
    ),
}


def commands_by_heading() -> dict[str, str]:
    """Each further block of commands under a heading is the other host's."""
    page = (CHECKOUT / "Documentation/remote.md").read_text()
    sections = re.split(r"^## (.*)\n", page, flags=re.MULTILINE)
    blocks = (re.findall(r"(?:^    .*\n)+", text, re.MULTILINE) for text in sections[2::2])
    commands = dict(zip(sections[1::2], map("other_host\n".join, blocks), strict=True))
    return {heading: text for heading, text in commands.items() if text}


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_a_volume_outlasts_restarts_refuses_a_rollback_and_moves(tmp_path: Path) -> None:
    # Unpacked, since installing it would add users and start daemons on the host.
    root = sysroot.unpack("ceph", packages.CEPH)
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    (scratch / "ceph.conf").write_text(SETTINGS)
    commands = commands_by_heading()
    assert list(commands) == list(STEPS)
    script = textwrap.dedent(CLUSTER + HOSTS)
    for heading, (before, after) in STEPS.items():
        script += f"echo '{heading}:' $SECONDS s\n{before}\n{commands[heading]}{after}\n"
    script += "kill -KILL $(cat ceph/*.pid)\necho all done: $SECONDS s\n"

    drives = [sparse(tmp_path / "osd", 2048 * MIB), sparse(tmp_path / "counters", MIB)]
    result = lab.boot("debian", script, drives=drives, tpm=tmp_path / "tpm", scratch=scratch,
                      env={"CEPH_ROOT": str(root)}, timeout=1100)  # fmt: skip
    print(result.output)
    assert result.status == 0 and "all done" in result.output, result.explain()
    assert "failed:" not in result.output
