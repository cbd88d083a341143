# SPDX-License-Identifier: GPL-2.0
"""How the module reaches an RPMB where the kernel has no CONFIG_RPMB."""

import errno
import fcntl
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from bound import NEW, NO_COUNTER
from emmc import CONTROL, LEND
from volumes import error_of, run

pytestmark = [pytest.mark.guests("uml-mmc", "uml-5.10"), pytest.mark.slow]

MEMFD_NOEXEC = Path("/proc/sys/vm/memfd_noexec")


def load_anew():
    run("busybox", "rmmod", "dm_strongbox")
    run("insmod", Path(os.environ["STRONGBOX_MODULES"]) / "dm-strongbox.ko")


@pytest.fixture
def bound(bind, rpmb):
    """With data, and a module that has been lent nothing."""
    volume = bind(rpmb)
    volume.store(NEW)
    load_anew()
    return volume


def lend(descriptor):
    with open(CONTROL, "rb") as control:
        fcntl.ioctl(control, LEND, descriptor)


def open_with(bound, *command):
    options = ("--volume-key-file", bound.key_file, "--counter", bound.counter)
    return run(*command, "open", bound.device, bound.name, *options)


def test_dmsetup_says_what_is_missing_and_works_once_the_tool_has_run(bound):
    bound.refuses(NO_COUNTER, "strongbox open or table comes first")
    bound.tool("table", "--counter", bound.counter)
    assert bound.load() == bound.load() == NEW


def test_nothing_but_an_rpmb_node_is_taken(bound, rpmb):
    assert error_of(lend, -1) == errno.EBADF
    for path in ("/dev/null", CONTROL, "/dev/ptmx", bound.device, sys.executable):
        with open(path, "rb", buffering=0) as file:
            assert error_of(lend, file.fileno()) == errno.ENODEV, path
    threaded = rpmb.lend("threaded")
    assert os.strerror(errno.EBUSY) in threaded.stderr
    bound.refuses(NO_COUNTER, "comes first")


def test_any_program_may_lend_and_only_the_first_is_killed(bound, rpmb):
    statuses = [rpmb.lend() for _ in range(2)]
    assert [done.returncode for done in statuses] == [-signal.SIGKILL, 0]
    assert bound.load() == NEW


@pytest.fixture
def stick(tmp_path, cleanup):
    """A filesystem with the tool and its C library, and the command that runs them."""
    place = tmp_path / "stick"
    place.mkdir()
    run("mount", "-t", "tmpfs", "stick", place)
    cleanup.callback(run, "umount", "--lazy", place, check=False)
    tool = shutil.copy(shutil.which("strongbox"), place)
    shutil.copy("/lib/x86_64-linux-gnu/libc.so.6", place)
    return place, ("env", f"LD_LIBRARY_PATH={place}", tool)


def test_the_tool_leaves_no_process_and_keeps_no_filesystem_busy(bound, stick):
    place, command = stick
    assert not open_with(bound, *command).stderr
    run("umount", place)
    assert subprocess.run(["busybox", "pidof", "strongbox"], check=False).returncode == 1
    bound.message("seal")


@pytest.mark.guests("debian")
@pytest.mark.skipif(not MEMFD_NOEXEC.exists(), reason="this kernel has no vm.memfd_noexec")
def test_a_volume_opens_where_nothing_may_run_from_memory(bound, stick, cleanup):
    place, command = stick
    MEMFD_NOEXEC.write_text("2")
    cleanup.callback(MEMFD_NOEXEC.write_text, "0")
    assert "stays busy" in open_with(bound, *command).stderr
    bound.message("seal")
    assert "busy" in run("umount", place, check=False).stderr
    bound.close()
    load_anew()
    run("umount", place)


def test_the_tool_makes_the_node_where_nothing_else_does(bound):
    Path(CONTROL).unlink()
    assert not open_with(bound, "strongbox").stderr
    bound.close()
    Path(CONTROL).unlink()
    load_anew()


def test_the_tool_names_a_missing_proc(bound):
    hide = ("unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /proc; exec "$@"', "-")
    with pytest.raises(AssertionError, match="an RPMB needs /proc"):
        open_with(bound, *hide, "strongbox-min")
