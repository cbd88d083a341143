# SPDX-License-Identifier: GPL-2.0
"""Real hibernations in QEMU: the image is written through the module, and a new kernel reads it.

The guest is a shell on the console, with a filesystem on a volume named root.
"""

import functools
import itertools
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import ramdisk
from reader import Image
from tool import MIB, make_key, run, sparse

import lab

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

SIZES = {"root": 256 * MIB, "swap": 192 * MIB, "data": 16 * MIB, "counters": MIB}

SHELL = r"""
set +e
stty -echo
echo 1 >/proc/sys/kernel/printk_devkmsg 2>/dev/null
echo 7 >/proc/sys/kernel/printk
ALLOW=/sys/module/dm_strongbox/parameters/allow_hibernation
export STRONGBOX_STATE=/run/state
set -- $(ls /dev/vd? | tail -n 4)
mkdir /run/drive
for name in root swap data counters; do ln -s $1 /run/drive/$name; shift; done

counter() {
    case $1 in root) number=1 ;; swap) number=2 ;; *) number=3 ;; esac
    eval "kind=\$COUNTER_$1"
    case ${kind:-none} in
    dev) echo dev:$((16 * number)):/run/drive/counters ;;
    tpm) echo tpm:0x150000$number ;;
    *) echo none ;;
    esac
}
on() {
    verb=$1 name=$2 drive=/run/drive/$2
    shift 2
    strongbox $verb $drive "$@" --volume-key-file /key --counter $(counter $name)
}
format() { on format $1 --no-keyslots --crypt chacha12; }
open() { name=$1; shift; on open $name $name "$@"; }
linear() { dmsetup create $1 --table "0 $4 linear $2 $3" && dmsetup mknodes $1; }
put() { echo $2 | dd of=/dev/mapper/$1 bs=4096 oflag=direct conv=sync,fsync status=none; }
get() { dd if=/dev/mapper/$1 bs=4096 count=1 iflag=direct status=none; }
holds() { [ "$(get $1 | head -n 1)" = $2 ]; }

open_all() {
    FS=/dev/mapper/root SWAP=/dev/mapper/swap
    case $LAYOUT in
    apart) open root && open swap ;;
    file) open root && SWAP=/mnt/swap ;;
    *)
        FS=/dev/mapper/fs
        open root && linear fs /dev/mapper/root 2048 131072 &&
            linear swap /dev/mapper/root 133120 307200
        ;;
    esac
}
point_at_swap() {
    if [ $LAYOUT = file ]; then
        # -c skips the bitmaps, whose checksums a power cut leaves for the journal to mend.
        offset=$(debugfs -c -R 'bmap /swap 0' $FS 2>/dev/null) && device=$FS
    else
        offset=0 device=$SWAP
    fi
    echo $offset >/sys/power/resume_offset &&
        printf %d:%d $(stat -Lc '0x%t 0x%T' $device) >/sys/power/resume
}
noise() { head -c $2 /dev/urandom >$1 && md5sum $1 >>$3; }
install() {
    format root && { [ $LAYOUT != apart ] || format swap; } && open_all &&
        /programs/mke2fs -qF -t ext4 -b 4096 -E lazy_itable_init=0,lazy_journal_init=0 $FS &&
        mount -t ext4 $FS /mnt && noise /mnt/old 1000000 /mnt/sums &&
        { [ $LAYOUT != file ] || fallocate -l 160M $SWAP; } && mkswap $SWAP && sync &&
        swapon $SWAP && point_at_swap && noise /run/memory 8000000 /run/sums &&
        echo 0 >/sys/power/image_size && echo 1 >$ALLOW
}
# Writes until the moment that it is frozen, and stops at an error.
busy() {
    while dd if=/dev/zero of=/mnt/busy bs=64k count=8 conv=fsync status=none; do sleep 0.1; done
    touch /run/failed
}
hibernate() { echo $1 >/sys/power/disk && echo disk >/sys/power/state; }
# Reads files and swapped pages back through the volumes, and adds a file.
works() {
    sync && echo 3 >/proc/sys/vm/drop_caches && md5sum -c /run/sums /mnt/sums &&
        noise $(mktemp -p /mnt) 300000 /mnt/sums && sync && [ ! -e /run/failed ]
}
# The boot was a plain one, and finds every file.
finds() {
    [ ! -e /run/memory ] && mount -t ext4 $FS /mnt && md5sum -c /mnt/sums && umount /mnt &&
        e2fsck -fn $FS
}

echo Next?
while read -r line; do
    [ -n "$line" ] || continue
    eval "$line" </dev/null
    echo "Ended with $?. Over. Next?"
done
"""
NOT_AS_LEFT = "refusing to resume: the volume is not as a hibernating system left it"
ALL_FAILS = "all I/O fails after this hibernation"


@pytest.fixture(scope="module")
def prepare(tmp_path_factory):
    @functools.cache
    def for_guest(guest):
        tree = tmp_path_factory.mktemp(guest) / "tree"
        ramdisk.add_programs(tree, "strongbox", "dmsetup", "mke2fs", "e2fsck", "debugfs")
        ramdisk.add_modules(tree, guest, ["crc32c", "ext4", "tpm_tis"])
        make_key(tree / "chip")
        key = make_key(tree / "key").read_bytes()
        return *ramdisk.pack(tree, guest, SHELL), key

    return for_guest


class Console:
    def __init__(self, machine):
        self.machine = machine

    @property
    def log(self):
        return (self.machine.scratch / ".lab/console").read_text(errors="replace")

    def start(self, line):
        self.machine.answer("Next?", line)

    def run(self, line, *, fails=False):
        """Gives all that the console showed meanwhile, whichever kernel answers."""
        start = len(self.log)
        self.start(line)
        self.machine.answer("Over.", "")
        shown = self.log[start:]
        assert ("Ended with 0." not in shown) == fails, shown
        return shown

    def cut_at(self, line, text):
        self.start(line)
        self.machine.answer(text, "")
        return self.machine.cut_power().console

    def hibernate(self, mode="shutdown"):
        self.start(f"hibernate {mode} || poweroff -f")
        result = self.machine.wait()
        assert result.faults == ["the guest died before its script ended"], result.explain()
        shown = result.console.rpartition("hibernation entry")[2]
        assert "Image saving done" in shown, shown
        assert "hibernation exit" not in shown, shown

    def resume(self):
        shown = self.run("open_all && point_at_swap")
        assert "hibernation exit" in shown, shown
        return shown

    def boot_plainly(self):
        shown = self.run("open_all && point_at_swap")
        self.run("finds")
        return shown


@dataclass
class Laptop:
    directory: Path
    prepared: tuple
    guest: str
    settings: str

    def __post_init__(self):
        self.directory.mkdir(exist_ok=True)
        for name, size in SIZES.items():
            if not (self.directory / name).exists():
                sparse(self.directory / name, size)

    def copy(self, directory):
        run("cp", "-a", "--sparse=always", self.directory, directory)
        return Laptop(directory, self.prepared, self.guest, self.settings)

    def put_back(self, earlier, *names):
        for name in names:
            shutil.copy(earlier.directory / name, self.directory)

    def is_marked(self, name):
        with Image(self.directory / name, self.prepared[2]) as image:
            return bool(image.state.features[1])

    @contextmanager
    def boot(self):
        kernel, first, _ = self.prepared
        with lab.Machine(
            self.guest,
            "",
            drives=[*first, *(self.directory / name for name in SIZES)],
            kernel=kernel,
            kernel_arguments=["ro", "init=/init", "nosoftlockup"],
            memory=512 if self.guest == "smp" else 384,
            tpm=self.directory / "tpm" if "tpm" in self.settings else None,
            cpus=2 if self.guest == "smp" else 1,
            timeout=400,
        ) as machine:
            console = Console(machine)
            console.run(self.settings)
            yield console
            machine.cut_power()


@pytest.fixture(scope="module")
def laptop(prepare, tmp_path_factory):
    def make(layout="apart", guest="debian", **counters):
        settings = [f"LAYOUT={layout}", *(f"COUNTER_{k}={v}" for k, v in counters.items())]
        return Laptop(tmp_path_factory.mktemp("laptop"), prepare(guest), guest, " ".join(settings))

    return make


@pytest.fixture(scope="module")
def asleep(laptop, tmp_path_factory):
    """Gives a copy of a hibernated machine. Its boot kernel does not open the volume `data`."""
    numbers = itertools.count()

    @functools.cache
    def original(root, swap):
        machine = laptop(root=root, swap=swap, data=root)
        with machine.boot() as console:
            console.run("install && format data && open data && put data before")
            console.hibernate()
        return machine

    def copy(root="dev", swap="dev"):
        return original(root, swap).copy(tmp_path_factory.mktemp("asleep") / str(next(numbers)))

    return copy


@pytest.mark.parametrize(
    ("guest", "layout", "counter"),
    [
        ("debian", "apart", "tpm"),
        ("debian", "linear", "dev"),
        ("debian", "file", "none"),
        ("debian-5.10", "linear", "tpm"),
        ("debian-newest", "apart", "dev"),
    ],
)
def test_a_busy_system_hibernates_twice_and_loses_nothing(laptop, guest, layout, counter):
    machine = laptop(layout, guest, root=counter, swap=counter)
    with machine.boot() as console:
        console.run("install && (busy &)")
        console.hibernate("platform")
    with machine.boot() as console:
        assert "not closed cleanly" not in console.resume()
        console.run("[ $(awk 'END { print $4 }' /proc/swaps) -gt 0 ]")
        console.run("works")
        console.hibernate("shutdown")
    with machine.boot() as console:
        console.resume()
        console.run("works && dmsetup status root | grep ' rw .* integrity_errors=0 '")
    with machine.boot() as console:
        console.boot_plainly()


@pytest.mark.parametrize(
    ("line", "moment"),
    [
        ("echo devices >/sys/power/pm_test; hibernate shutdown", "Waiting for"),
        ("hibernate shutdown", "Image saving progress:  30%"),
        ("hibernate shutdown", "Image saving done"),
    ],
    ids=["before-the-snapshot", "amid-the-image", "after-the-image"],
)
def test_a_cut_while_hibernating_loses_no_file(laptop, line, moment):
    machine = laptop("linear", root="dev")
    with machine.boot() as console:
        console.run("install")
        shown = console.cut_at(line, moment)
    with machine.boot() as console:
        # The cut may have come too late to spoil the image.
        if "hibernation exit" in console.run("open_all && point_at_swap"):
            assert "Image saving done" in shown
            console.run("works")
        else:
            console.run("finds")


def test_cuts_in_the_boot_kernel_lose_no_file(asleep):
    machine = asleep()
    with machine.boot() as console:
        console.run("open_all && open data && holds data before")
    opened = machine.copy(machine.directory.with_name("opened"))
    with machine.boot() as console:
        console.resume()
        console.run("works && holds data before")
    with machine.boot() as console:
        assert "resume from hibernation" not in console.boot_plainly()

    with opened.boot() as console:
        console.cut_at("open_all && point_at_swap", "Image loading progress:  30%")
    with opened.boot() as console:
        resumed = "hibernation exit" in console.run("open_all && point_at_swap")
        console.run("works" if resumed else "finds")


def test_a_cut_just_after_the_resume_leaves_no_image(asleep):
    machine = asleep()
    with machine.boot() as console:
        console.cut_at("open_all && point_at_swap", "Restarting tasks")
    assert not any(machine.is_marked(name) for name in ("root", "swap", "data"))
    with machine.boot() as console:
        assert "resume from hibernation" not in console.boot_plainly()


@pytest.mark.parametrize(
    "change",
    [
        "mount -t ext4 $FS /mnt && noise /mnt/new 5000 /mnt/sums && umount /mnt",
        "get root | dd of=$FS bs=4096 iflag=fullblock oflag=direct",
        "dmsetup message swap 0 fold",
    ],
    ids=["mounted", "one-page", "message"],
)
def test_the_boot_kernel_refuses_volumes_that_were_changed(asleep, change):
    machine = asleep()
    with machine.boot() as console:
        console.run(f"open_all && {change}")
        if "dd" not in change:
            console.run("strongbox close root && strongbox close swap && open_all")
        assert NOT_AS_LEFT in console.run("point_at_swap")
        console.run("finds")


def test_the_resumed_kernel_refuses_a_volume_that_was_changed(asleep):
    machine = asleep()
    with machine.boot() as console:
        console.run("open data && put data meanwhile && strongbox close data")
        assert ALL_FAILS in console.resume()
        console.run("works && dmsetup status data | grep reason=unopened")
        console.run("get data", fails=True)
        console.run("put data stale", fails=True)
        # Neither a resume nor a reload may give the drive to those who hold the device.
        assert "has changed" in console.run("dmsetup suspend data; dmsetup resume data", fails=True)
        console.run("dmsetup table data | dmsetup reload data; dmsetup resume data", fails=True)
        console.run("strongbox close data && open data && holds data meanwhile")


def test_a_kernel_that_cannot_hibernate_takes_the_mark_off_too(asleep):
    machine = asleep("none", "none")
    (machine.directory / "key").write_bytes(machine.prepared[2])
    script = """
        set -e
        for n in 0 1 2; do
            strongbox open /dev/drive$n $n --volume-key-file $SCRATCH/key --counter none \\
                --allow-discards
        done
        strongbox verify 0
        blkdiscard -f -l 4096 /dev/mapper/1
        echo written >/dev/mapper/2
    """
    names = ("root", "swap", "data")
    drives = [machine.directory / name for name in names]
    result = lab.boot("uml", script, drives=drives, scratch=machine.directory)
    assert result.status == 0, result.output
    assert [machine.is_marked(name) for name in names] == [True, False, False]


def test_hybrid_sleep_resumes_after_a_cut(laptop):
    machine = laptop("file", root="dev")
    with machine.boot() as console:
        console.run("install")
        console.cut_at("hibernate suspend", "enter system sleep state S3")
    with machine.boot() as console:
        console.resume()
        console.run("works")


def test_waking_from_hybrid_sleep_spends_the_image_before_any_process_runs(laptop):
    machine = laptop(root="dev", swap="dev", data="dev")
    with machine.boot() as console:
        console.run("install && format data && open data")
        console.start("hibernate suspend")
        console.machine.answer("enter system sleep state S3", "")
        console.machine.wake()
        console.machine.answer("Restarting tasks", "")
    assert not any(machine.is_marked(name) for name in ("root", "swap", "data"))
    with machine.boot() as console:
        assert "resume from hibernation" not in console.boot_plainly()


@pytest.fixture(scope="module")
def used(asleep):
    """Gives a machine as it hibernated, and a copy that has resumed and worked since."""

    @functools.cache
    def pair(root, swap):
        before, after = asleep(root, swap), asleep(root, swap)
        with after.boot() as console:
            console.resume()
            console.run("works && put data after")
        return before, after

    return pair


@pytest.mark.parametrize("drives", [["swap"], ["root"], ["root", "swap", "data"]], ids="-".join)
def test_counters_refuse_a_replayed_image(used, tmp_path, drives):
    before, after = used("dev", "dev")
    machine = after.copy(tmp_path / "machine")
    machine.put_back(before, *drives)
    with machine.boot() as console:
        assert "has been rolled back" in console.run("open_all", fails=True)
        if len(drives) > 1:
            console.run("on recover root --accept-rollback && on recover swap --accept-rollback")
            assert NOT_AS_LEFT in console.boot_plainly()


def test_a_rollback_that_is_only_half_accepted_revives_no_image(used, tmp_path):
    before, after = used("dev", "dev")
    machine = after.copy(tmp_path / "machine")
    machine.put_back(before, "root")
    (machine.directory / "key").write_bytes(machine.prepared[2])
    script = """
        set -e
        key="--volume-key-file $SCRATCH/key"
        insmod $STRONGBOX_MODULES/sbx-faulty.ko
        dmsetup create failing --table '0 2048 faulty /dev/drive1'
        dmsetup message failing 0 fail w 0 1000 100 lost
        if strongbox recover /dev/drive0 --accept-rollback $key --counter dev:16:/dev/mapper/failing
        then exit 1; fi
        dmsetup remove failing
        strongbox open /dev/drive0 root --readonly $key --counter dev:16:/dev/drive1
    """
    assert machine.is_marked("root")
    drives = [machine.directory / name for name in ("root", "counters")]
    result = lab.boot("uml", script, drives=drives, scratch=machine.directory)
    assert result.status == 0, result.output
    assert not machine.is_marked("root")


def test_with_no_counter_one_volume_gives_the_replay_of_another_away(used, tmp_path):
    before, after = used("none", "none")
    machine = after.copy(tmp_path / "machine")
    machine.put_back(before, "swap")
    with machine.boot() as console:
        assert NOT_AS_LEFT in console.boot_plainly()

    # If the boot kernel does not look at the root, the resumed one must.
    machine.put_back(after, "root")
    machine.put_back(before, "swap")
    with machine.boot() as console:
        assert ALL_FAILS in console.run("open swap && SWAP=/dev/mapper/swap && point_at_swap")
        console.run("works", fails=True)
    assert (machine.directory / "root").read_bytes() == (after.directory / "root").read_bytes()

    machine.put_back(after, "root", "swap", "data")
    with machine.boot() as console:
        console.run("open_all && mount -t ext4 $FS /mnt && swapon $SWAP && echo 1 >$ALLOW")
        console.hibernate()
    machine.put_back(before, "swap")
    with machine.boot() as console:
        assert "from different hibernations" in console.boot_plainly()


@pytest.mark.parametrize("guest", ["debian", "smp"])
def test_hibernations_that_are_given_up_leave_the_system_working(laptop, guest):
    machine = laptop("apart", guest, root="dev", swap="tpm")
    with machine.boot() as console:
        console.run("install && (busy &)")
        for stage in ("freezer", "devices"):
            console.run(f"echo {stage} >/sys/power/pm_test && hibernate shutdown && works")
        console.run("echo none >/sys/power/pm_test")
        # The image is written, and then read back in place of a power-off.
        assert "Image loading done" in console.run("hibernate test_resume && works")
        shown = console.run("swapoff $SWAP && hibernate shutdown", fails=True)
        assert "Cannot find swap device" in shown
        console.run("works")
    assert not machine.is_marked("root")
    assert not machine.is_marked("swap")


def test_what_cannot_be_made_safe_is_refused(laptop):
    def refuses(setup, why, undo):
        console.run(setup)
        assert why in console.run("hibernate shutdown", fails=True)
        console.run(f"{undo} && works")

    inner = "--volume-key-file /key --counter none"
    nest = f"strongbox format $DRIVE --no-keyslots {inner} && strongbox open $DRIVE inner {inner}"
    with laptop().boot() as console:
        console.run("install && format data && open data && put data before")
        refuses("echo 0 >$ALLOW", "the image would hold its key", "echo 1 >$ALLOW")
        refuses("dmsetup suspend data", "it is suspended", "dmsetup resume data")
        file = "DRIVE=/dev/loop0; truncate -s 8M /mnt/file && losetup $DRIVE /mnt/file"
        refuses(f"{file} && {nest}", "it lies in a file", "strongbox close inner")
        stack = f"DRIVE=/dev/mapper/data; {nest}"
        refuses(stack, "lie on another volume", "put inner after && holds inner after")


@pytest.mark.parametrize("changed", [False, True])
def test_a_read_only_table_goes_on_only_if_its_drive_is_as_it_was(laptop, changed):
    machine = laptop(data="dev")
    with machine.boot() as console:
        console.run("install && format data && open data && put data before")
        console.run("strongbox close data && open data --readonly")
        console.hibernate()
    with machine.boot() as console:
        if changed:
            console.run("open data && put data meanwhile && strongbox close data")
        assert (ALL_FAILS in console.resume()) == changed
        console.run("works && holds data before", fails=changed)


def test_a_rekey_that_ends_in_the_boot_kernel_is_taken_up(laptop):
    machine = laptop()
    table = "0 16384 strongbox $(xxd -p -c 32 $1) /run/drive/data 0 none"
    create = f'create() {{ dmsetup create data --table "{table} $2" && dmsetup mknodes data; }}'
    with machine.boot() as console:
        console.run(f"{create}; install && format data && create /key '1 background_kibps:1'")
        console.run("dd if=/run/memory of=/dev/mapper/data bs=1M count=4 conv=fsync")
        console.run("dmsetup message data 0 rekey start $(xxd -p -c 32 /chip)")
        console.run("dmsetup status data | grep rekey=sweeping")
        console.hibernate()
    with machine.boot() as console:
        console.run(f"{create}; create /chip")
        console.run("until dmsetup status data | grep ' rekey=- '; do sleep 1; done")
        console.resume()
        console.run("dmsetup status data | grep ' job=none .* rekeys=1 rekey=- '")
        console.run("works && cmp -n 4194304 /run/memory /dev/mapper/data && put data after")
