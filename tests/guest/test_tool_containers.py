# SPDX-License-Identifier: GPL-2.0
"""The tool where parts of a system are missing, as in a chroot or a container."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest
from tool import CHEAP, MIB, make_key, make_volume, run, sparse, strongbox
from tool.rig import NAME, Rig

# These test programs, which the kernel's checkers would only slow down.
pytestmark = pytest.mark.guests("uml")

NO_PROC, NO_SYS = "mount -t tmpfs -o ro none /proc", "mount -t tmpfs -o ro none /sys"
# The lab keeps the tool there.
NO_RUN = 'cp "$(command -v strongbox)" .; PATH=$PWD:$PATH; mount -t tmpfs -o ro none /run'
# Only the drives, under other names than the kernel's, and one spare loop device.
BARE_DEV = """
    mkdir -p dev && mount -t tmpfs none dev
    cp -a /dev/null /dev/zero /dev/random /dev/urandom $(losetup --find) dev
    cp -a $DRIVE dev/xvda; cp -a $COUNTERS dev/xvdb; DRIVE=/dev/xvda COUNTERS=/dev/xvdb
    mount --move dev /dev
"""
NO_LOCKED_MEMORY = 'ulimit -l 0; UNDER="setpriv --bounding-set -ipc_lock"'
NO_VAR = "mkdir -p var; mount -t tmpfs -o ro none var; export STRONGBOX_STATE=$PWD/var/strongbox"
PLACES = {
    "no-proc": NO_PROC,
    "no-sys": NO_SYS,
    "read-only-run": NO_RUN,
    "read-only-var": NO_VAR,
    "bare-dev": BARE_DEV,
    "no-locked-memory": NO_LOCKED_MEMORY,
    "no-keyring": "",
}
# Key slots, and mappings, where cryptsetup does not manage both.
LUKS_MANAGES = {
    "no-proc": (True, False),
    "read-only-run": (False, False),
    "no-keyring": (True, False),
}
EVERYTHING = "\n".join([BARE_DEV, NO_SYS, NO_RUN, NO_VAR, NO_LOCKED_MEMORY])

SLOTS = """
    sb() { $UNDER strongbox "$@"; }
    refuses() { ! sb "$@" 2>said && grep -q 'in use\\|uses that counter' said; }
    C=dev:0:$COUNTERS
    sb format $DRIVE --counter $C --size 4M -d key $CHEAP
    sb key add $DRIVE -d key --new-keyfile other $CHEAP
    sb key remove $DRIVE -d other
    sb header backup $DRIVE backup
    sb header restore $DRIVE backup
"""
MAPPINGS = """
    sb open $DRIVE box --counter $C -d key
    dd if=key of=/dev/mapper/box conv=fsync
    refuses format $DRIVE --counter none -d key $CHEAP
    refuses counter release $C
    sb status box
    sb resize box
    sb rekey box -d key --wait
    sb suspend box
    sb resume box -d key
    sb close box
    printf '#!/bin/sh\\ncat key' >askpass; chmod +x askpass
    echo "box $(realpath $DRIVE) none counter=$C" >tab
    STRONGBOXTAB=tab sb tab open --askpass ./askpass
    cmp -n 32 key /dev/mapper/box
    sb close box
    sb erase $DRIVE
"""
LUKS_SLOTS = """
    cs() { $UNDER cryptsetup -q "$@"; }
    cs luksFormat $DRIVE key --luks2-keyslots-size 2016k $CHEAP
    cs luksAddKey $DRIVE other -d key $CHEAP
    cs luksHeaderBackup $DRIVE --header-backup-file luks
"""
LUKS_MAPPINGS = """
    cs open $DRIVE box -d key
    cs resize box -d key
    cs luksSuspend box
    cs luksResume box -d key
    cs close box
"""


@pytest.fixture
def keyring(request: pytest.FixtureRequest) -> Iterator[None]:
    """With its quota used up, the keyring takes no key."""
    limit = Path("/proc/sys/kernel/keys/root_maxkeys")
    before = limit.read_text()
    if request.param:
        limit.write_text("1")
    yield
    limit.write_text(before)


def attempt(rig: Rig, place: str, script: str, drive: Path, status: int | None = 0) -> int:
    for name in ("key", "other"):
        make_key(rig.directory / name)
    given = {"DRIVE": str(drive), "COUNTERS": str(rig.loop(MIB)), "CHEAP": " ".join(CHEAP)}
    words = ("unshare", "--mount", "sh", "-exc", f"{place}\n{script}")
    return run(*words, cwd=rig.directory, env=os.environ | given, status=status).returncode


@pytest.mark.parametrize("keyring", [True], indirect=True)
@pytest.mark.parametrize("kind", ["drive", "image"])
@pytest.mark.usefixtures("keyring")
def test_a_volumes_life_with_everything_missing(rig: Rig, kind: str) -> None:
    place = EVERYTHING + ("\nDRIVE=image" if kind == "image" else "")
    sparse(rig.directory / "image")
    attempt(rig, place, SLOTS + MAPPINGS, rig.loop())


def test_key_slots_need_no_proc_either(rig: Rig) -> None:
    attempt(rig, f"{EVERYTHING}\n{NO_PROC}", SLOTS + 'test -z "$(find /dev -type f)"', rig.loop())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "keyring"), [(name, name == "no-keyring") for name in PLACES], indirect=["keyring"]
)
@pytest.mark.usefixtures("keyring")
def test_we_manage_whatever_cryptsetup_does(rig: Rig, place: str) -> None:
    def manages(script: str) -> bool:
        for name in ("luks", "backup"):
            (rig.directory / name).unlink(missing_ok=True)
        return attempt(rig, PLACES[place], script, rig.loop(), status=None) == 0

    ours = manages(SLOTS), manages(SLOTS + MAPPINGS)
    theirs = manages(LUKS_SLOTS), manages(LUKS_SLOTS + LUKS_MAPPINGS)
    assert ours == (True, place != "no-proc")
    assert theirs == LUKS_MANAGES.get(place, (True, True))


@pytest.mark.parametrize(
    ("place", "code", "cause"),
    [
        ('UNDER="setpriv --bounding-set -sys_admin"', 2, "CAP_SYS_ADMIN"),
        (NO_PROC, 1, "needs /proc"),
        ("mount -t tmpfs -o ro none /dev/mapper", 1, "control is missing, and cannot be made"),
        ("mount -o remount,bind,nodev /dev", 2, "control: Permission denied"),
        (f"{BARE_DEV}\nrm /dev/loop*", 1, "needs a loop device"),
        (f"{BARE_DEV}\nrm /dev/*random", 1, "RNG"),
    ],
)
def test_what_cannot_be_done_is_blamed_on_the_surroundings(
    rig: Rig, place: str, code: int, cause: str
) -> None:
    make_volume(sparse(rig.directory / "image"))
    script = f"echo correct horse | $UNDER strongbox open image {NAME} --counter none 2>said"
    assert attempt(rig, place, script, rig.loop(), status=None) == code
    assert cause in (rig.directory / "said").read_text()


def test_an_attached_image_is_not_formatted_without_sys(rig: Rig) -> None:
    drive = make_volume(rig.loop())
    script = "strongbox format drive0 --counter none -d key $CHEAP 2>said"
    assert attempt(rig, NO_SYS, script, drive, status=None) == 5
    assert f"attached to {drive}" in (rig.directory / "said").read_text()


def test_a_uuid_is_found_without_sys(rig: Rig) -> None:
    script = f"""{BARE_DEV}{NO_SYS}
        uuid=$(blkid -p -s UUID -o value $DRIVE)
        strongbox dump UUID=$uuid 2>&1 | grep 'without /sys'
        mkdir -p /dev/disk/by-uuid; ln -s $DRIVE /dev/disk/by-uuid/$uuid
        strongbox dump UUID=$uuid
    """
    attempt(rig, "", script, make_volume(rig.loop()))


def test_an_export_never_lands_on_its_own_drive_without_proc(rig: Rig) -> None:
    drive = make_volume(rig.loop())
    script = "echo correct horse | strongbox export $DRIVE - --counter none >$DRIVE"
    assert attempt(rig, NO_PROC, script, drive, status=None) == 1
    strongbox("key", "test", drive)
