# SPDX-License-Identifier: GPL-2.0
"""Sleep with volumes suspended. Linux goes as far as freezing every process, and then wakes."""

import pytest
from tool import CHEAP

import lab

pytestmark = pytest.mark.slow

START = f"""
    set -ex
    cd /tmp
    export STRONGBOXTAB=/tmp/tab
    printf secret >key
    key="--key-file /tmp/key"
    echo freezer >/sys/power/pm_test
    echo 0 >/sys/module/suspend/parameters/pm_test_delay
    sleeps() {{ [ "$(cat /sys/power/suspend_stats/success)" = $1 ]; }}
    syncs() {{ [ "$(cat /sys/power/sync_on_suspend)" = $1 ]; }}
    locked() {{ dmsetup status $1 | grep -q locked; }}
    fails() {{ status=$1; shift; "$@" 2>said && return 1; [ $? = $status ]; }}
    # The name, the drive, and the counter.
    make() {{
        strongbox format $2 --counter ${{3:-none}} $key {" ".join(CHEAP)}
        strongbox open $2 $1 --counter ${{3:-none}} $key --seal 3600
    }}
    drive() {{ truncate -s 48M $1; losetup --find --show $1; }}
    fill() {{ mkfs.ext4 -q $2 /dev/mapper/$1; mkdir /run/$1; mount /dev/mapper/$1 /run/$1; }}
"""

BY_HAND = """
    make lower $(drive a)
    make upper /dev/mapper/lower
    make other $(drive b)
    fill upper -Elazy_itable_init=0
    fill other
    echo data | tee /run/upper/file /run/other/file
    strongbox suspend lower
    strongbox suspend other
    echo freeze >/sys/power/state
    sleeps 1
    strongbox resume lower $key
    syncs 0
    echo freeze >/sys/power/state
    strongbox resume other $key
    syncs 1
    grep data /run/upper/file /run/other/file

    # The administrator's own setting is left alone, and closing counts as resuming.
    umount /run/other
    echo 0 >/sys/power/sync_on_suspend
    strongbox suspend other
    strongbox resume other $key
    syncs 0
    echo 1 >/sys/power/sync_on_suspend
    strongbox suspend other
    strongbox close other
    syncs 1
    umount /run/upper
"""

BY_THE_HOOK = """
    a=$(drive a) b=$(drive b) c=$(drive c)
    make lower $a dev:0:$(drive counter)
    make upper /dev/mapper/lower
    make keyed $b
    make awake $c
    fill upper
    cp key /run/upper/key
    dmsetup create linear --table '0 32768 linear /dev/mapper/keyed 0'
    fill linear
    cat >tab <<EOF
keyed $b /run/upper/key counter=none,lock-on-sleep
upper /dev/mapper/lower /run/upper/key counter=none,lock-on-sleep
closed /dev/absent none counter=none,lock-on-sleep
awake $c none counter=none
lower $a none counter=none,lock-on-sleep
EOF
    fails 1 strongbox tab sleep
    grep 'key file would be locked away' said
    sleeps 0

    sed -i '/^upper/s|/run/upper/key|/tmp/key|' tab
    strongbox tab sleep 'unknown freeze' &
    until sleeps 1; do kill -0 $!; sleep 1; done
    for name in lower upper keyed; do locked $name; done
    fails 1 fsfreeze --freeze /run/linear
    if locked awake; then false; fi
    kill $!
    echo checked
    wait $!
    for name in lower upper keyed; do dmsetup status $name | grep 'strongbox rw'; done
    syncs 1

    # The keys come back even if the machine stays awake.
    sed -i '/^lower/s|none|/tmp/key|' tab
    fails 1 strongbox tab sleep unknown
    grep 'did not go to sleep' said
    cp /run/upper/key /run/linear
    umount /run/upper /run/linear
"""

# The keyboard belongs to the screen, and the lab sees only the serial port.
ON_THE_SCREEN = """
    modprobe atkbd || true
    a=$(drive a)
    make home $a
    echo "home $a none counter=none,lock-on-sleep" >tab
    strongbox tab sleep freeze &
    until grep -q 'Enter passphrase' /dev/vcs; do kill -0 $!; sleep 1; done
    [ "$(cat /sys/class/tty/tty0/active)" != tty1 ]
    locked home
    echo 'on the screen' >/dev/ttyS0
    wait $!
    sleeps 1
    until [ "$(cat /sys/class/tty/tty0/active)" = tty1 ]; do sleep 1; done
    dmsetup status home | grep 'strongbox rw'
"""


def test_the_machine_sleeps_after_suspend() -> None:
    result = lab.boot("debian", START + BY_HAND, timeout=900)
    assert result.status == 0, result.output


def test_keys_are_wiped_for_sleep_and_asked_for_on_waking() -> None:
    with lab.Machine("debian", START + BY_THE_HOOK, timeout=900) as machine:
        machine.wait_for("echo checked")
        for answer in ("wrong", "wrong", "wrong", "secret"):
            machine.answer("Enter passphrase for /dev/loop0", answer)
        result = machine.wait().check()
    assert result.status == 0, result.output
    assert "secret" not in result.console


def test_the_question_is_on_a_virtual_terminal_of_its_own() -> None:
    options = {"kernel_arguments": ["console=tty0"], "timeout": 900}
    with lab.Machine("debian", START + ON_THE_SCREEN, **options) as machine:
        machine.press("on the screen", [*"secret", "ret"])
        result = machine.wait().check()
    assert result.status == 0, result.output
