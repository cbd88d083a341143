# SPDX-License-Identifier: GPL-2.0
"""The tool's verbs for drives and mappings, against the module."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from tool import (
    CHEAP,
    KEYSLOTS,
    MIB,
    PASSPHRASE,
    Word,
    digest,
    dump,
    flip,
    forge,
    make_key,
    make_volume,
    on_terminal,
    peek,
    poke,
    refused,
    run,
    sparse,
    strongbox,
)
from tool.completion import complete
from tool.rig import MAPPED, NAME, Rig, eventually, leftovers, load, status, store
from volumes import KernelLog, kernel_is_before

# These test programs, which the kernel's checkers would only slow down.
pytestmark = pytest.mark.guests("uml")

DATA = bytes(range(256)) * 4096
NONE = ("--counter", "none")


@pytest.fixture
def drive(rig: Rig) -> Path:
    return make_volume(rig.loop())


def test_an_image_gets_a_loop_device_for_as_long_as_it_is_open(rig: Rig) -> None:
    image, before = make_volume(sparse(rig.directory / "image")), leftovers()
    done = strongbox("open", image, NAME, *NONE)
    assert done.stdout == done.stderr == ""
    assert MAPPED.read_bytes() == bytes(dump(image)["sectors"] * 512)
    poke(MAPPED, 0, DATA)
    assert status()["image"] == str(image)
    refused(5, "attached to /dev/loop", "open", image, "twin")
    refused(5, "attached to /dev/loop", "format", image, *NONE)
    strongbox("close", MAPPED)
    eventually(lambda: leftovers() == before)
    assert DATA[:256] not in image.read_bytes()
    assert load(image, len(DATA)) == DATA


def test_nodes_are_made_when_nobody_says_that_udev_is_absent(drive: Path) -> None:
    env = {name: value for name, value in os.environ.items() if name != "DM_DISABLE_UDEV"}
    strongbox("open", drive, NAME, env=env, timeout=60)
    assert MAPPED.is_block_device()
    strongbox("close", NAME, env=env, timeout=60)
    assert not MAPPED.exists()


@pytest.mark.parametrize(("kind", "least_flake"), [("512n", 512), ("512e", 4096), ("4Kn", 4096)])
def test_sector_sizes_and_an_odd_size(rig: Rig, kind: str, least_flake: int) -> None:
    drive = rig.loop(16 * MIB + 3 * 512, 4096 if kind == "4Kn" else 512)
    if kind == "512e":
        drive = rig.stack("emulated", f"0 {16 * MIB // 512 - 5} ebs {drive} 0 1 8")
    if least_flake > 512:
        refused(1, "physical blocks of 4096", "format", drive, *NONE, "--flake-size", 2048)
    make_volume(drive, "--flake-size", least_flake)
    strongbox("open", drive, NAME)
    assert run("blockdev", "--getss", "--getpbsz", MAPPED).stdout == f"512\n{least_flake}\n"
    end = dump(drive)["sectors"] * 512
    poke(MAPPED, end - len(DATA), DATA)
    strongbox("close", NAME)
    assert load(drive, end + 512) == bytes(end - len(DATA)) + DATA


def test_small_flakes_copied_to_a_4kn_drive_are_refused(rig: Rig) -> None:
    small, large = make_volume(rig.loop(), "--flake-size", 512), rig.loop(sector_size=4096)
    poke(large, 0, small.read_bytes())
    refused(1, "larger than the flakes", "open", large, NAME)


def test_a_drive_in_use_is_not_formatted(rig: Rig) -> None:
    drive = rig.loop()
    run("mkfs.ext4", "-q", drive)
    point = rig.mount(drive)
    refused(5, "in use", "format", drive, *NONE)
    run("umount", point)
    assert "signature of ext4" in strongbox("format", drive, *NONE, *CHEAP).stderr
    assert run("blkid", "-p", "-s", "TYPE", "-o", "value", drive).stdout == "crypto_LUKS\n"
    strongbox("open", drive, NAME)
    refused(5, "in use", "format", drive, *NONE)


def test_format_explains_the_counters_when_there_is_no_hardware(rig: Rig) -> None:
    drive = rig.loop()
    if list(Path("/dev").glob("tpm*")) or list(Path("/dev").glob("*rpmb")):
        pytest.skip("this guest has a counter")
    assert "--counter none" in refused(1, "no RPMB and no TPM", "format", drive)
    assert not any(drive.read_bytes()[: 3 * MIB])


def test_open_passes_its_options_on(drive: Path) -> None:
    limits = ("--cache", "1M", "--background-rate", "2M")
    strongbox("open", drive, NAME, "--allow-discards", "--seal", "flush", *limits)
    expected = {"allow_discards", "seal:flush", "cache_kib:1024", "background_kibps:2048"}
    assert set(status()["options"]) == expected


def test_status_and_dump_follow_the_module(drive: Path) -> None:
    strongbox("open", drive, NAME)
    assert status()["flakes"] == {}
    poke(MAPPED, 0, DATA)
    facts = status()
    assert (facts["state"], facts["device"], facts["offset"]) == ("rw", str(drive), 4096)
    assert (facts["flakes"], facts["last_bad_sector"]) == ({"chacha20": 256}, None)
    assert ["crypt:", "chacha20"] in map(str.split, strongbox("status", NAME).stdout.splitlines())
    assert dump(drive, "--unlock")["state"]["regions"][0]["flakes"] == facts["flakes"]

    # Single flakes, so that the list spills; then the same state under a root.
    with MAPPED.open("r+b") as file:
        for flake in range(256, 2000, 8):
            os.pwrite(file.fileno(), DATA[:4096], flake * 4096)
        os.fsync(file.fileno())
    listed = dump(drive, "--unlock")
    assert listed["commit"]["list_end"] - listed["commit"]["list_start"] > 2 * forge.CHUNK
    assert listed["state"]["regions"][0]["flakes"] == {"chacha20": 256 + 218}
    run("dmsetup", "message", NAME, 0, "fold")
    assert dump(drive, "--unlock")["state"] == listed["state"]


def test_the_manual_has_exactly_the_fields_of_the_status(drive: Path) -> None:
    strongbox("open", drive, NAME, "--readonly")
    fields = re.findall(r" (\w+)=", run("dmsetup", "status", NAME).stdout)
    page = (Path(__file__).parents[2] / "Documentation/table.md").read_text()
    column = re.findall(r"^\| (`.*?) \|", page.partition("## Status")[2], re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(column))) == set(fields) <= set(status())


def test_every_verb_that_needs_a_key_takes_a_key_file(rig: Rig) -> None:
    key, wrong, new = (make_key(rig.directory / name) for name in ("key", "wrong", "new"))
    drive = make_volume(rig.loop(), "--key-file", key)

    def takes(file: Path, *words: Word) -> None:
        refused(2, "No key slot takes", *words, "--key-file", wrong)
        strongbox(*words, "--key-file", file, stdin="")

    takes(key, "dump", drive)
    takes(key, "export", drive, rig.directory / "plain")
    takes(key, "recover", drive, "--rebind", f"dev:0:{rig.loop()}")
    takes(key, "table", drive)
    takes(key, "open", drive, NAME)
    strongbox("suspend", NAME)
    takes(key, "resume", NAME)
    takes(key, "key", "test", drive)
    takes(key, "key", "change", drive, new, *CHEAP)
    takes(new, "key", "add", drive, key, *CHEAP)
    takes(new, "key", "remove", drive)


def test_readonly_writes_nothing(drive: Path) -> None:
    store(drive, DATA)
    before = digest(drive)
    run("blockdev", "--setro", drive)
    try:
        refused(4, "read-only", "open", drive, NAME)
        strongbox("open", "--readonly", drive, NAME)
        assert (status()["state"], peek(MAPPED, 0, len(DATA))) == ("ro", DATA)
        assert strongbox("close", NAME).stderr == ""
    finally:
        run("blockdev", "--setrw", drive)
    assert digest(drive) == before


def test_bad_arguments_leave_nothing(drive: Path) -> None:
    before = digest(drive), leftovers()
    refused(2, "No key slot takes", "open", drive, NAME, stdin="wrong")
    refused(1, "--seal takes", "open", drive, NAME, "--seal", "soon")
    refused(1, "--cache takes", "open", drive, NAME, "--cache", "1K")
    refused(1, "in full", "open", drive, NAME, "--counter", "tpm")
    for name in ("", "a/b", "control", "..", "a\nb", "x" * 128):
        refused(1, "A name", "open", drive, name)
    for verb in ("close", "status", "verify", "suspend", "resume"):
        refused(4, "is not open", verb, NAME)
    assert (digest(drive), leftovers()) == before


def test_other_targets_are_left_alone(rig: Rig, drive: Path) -> None:
    rig.stack(NAME, "0 8 zero")
    refused(5, "already exists", "open", drive, NAME)
    for verb in ("close", "status", "suspend"):
        refused(4, "not a StrongBox volume", verb, NAME)
    assert MAPPED.read_bytes() == bytes(4096)


@pytest.mark.parametrize(
    ("entries", "code", "message"),
    [(forge.patch(16, b"\4" + bytes(7)), 9, "too new"), (bytes(8), 8, "is damaged")],
    ids=["feature", "list"],
)
def test_a_refused_resume_leaves_nothing(rig: Rig, entries: bytes, code: int, message: str) -> None:
    image, key = sparse(rig.directory / "image"), make_key(rig.directory / "key")
    strongbox("format", image, *NONE, "--no-keyslots", "--volume-key-file", key)
    head = forge.Head(image, key)
    head.fold()
    head.set_list(entries)
    head.write_commit()
    before = digest(image), leftovers()
    refused(code, message, "open", image, NAME, "--volume-key-file", key)
    eventually(lambda: (digest(image), leftovers()) == before)


def test_a_kernel_without_the_module_is_named(drive: Path) -> None:
    run("rmmod", "dm_strongbox")
    try:
        refused(1, "no strongbox target", "open", drive, NAME)
    finally:
        run("insmod", Path(os.environ["STRONGBOX_MODULES"]) / "dm-strongbox.ko")


def test_close_waits_for_no_mounted_filesystem_unless_deferred(rig: Rig, drive: Path) -> None:
    strongbox("open", drive, NAME)
    run("mkfs.ext4", "-q", MAPPED)
    point = rig.mount(MAPPED)
    refused(5, "is mounted on", "close", NAME)
    strongbox("close", "--deferred", NAME)
    assert status()["in_use"]
    run("umount", point)
    eventually(lambda: NAME not in leftovers()[0])
    MAPPED.unlink(missing_ok=True)


def test_table_gives_dmsetup_a_line_with_no_key_in_it(rig: Rig) -> None:
    key = make_key(rig.directory / "key")
    drive, before = make_volume(rig.loop(), "--volume-key-file", key), leftovers()
    store(drive, DATA)
    line = strongbox("table", drive, *NONE).stdout
    facts = dump(drive)
    named = f":32:logon:strongbox:volume:{facts['uuid']}"
    assert line == f"0 {facts['sectors']} strongbox {named} {drive} 4096 none\n"
    rig.stack(NAME, line)
    assert peek(MAPPED, 0, len(DATA)) == DATA
    assert key.read_bytes().hex() not in run("dmsetup", "table", "--showkeys", NAME).stdout
    strongbox("close", NAME)
    eventually(lambda: leftovers() == before)
    refused(1, "losetup", "table", make_volume(sparse(rig.directory / "image")))


@pytest.mark.parametrize("kind", ["user", "logon"])
def test_the_master_key_can_come_from_the_keyring(rig: Rig, kind: str) -> None:
    drive, key = rig.loop(), make_key(rig.directory / "key")
    strongbox("format", drive, *NONE, "--no-keyslots", "--volume-key-file", key)
    store(drive, DATA, "--volume-key-file", key)
    option = ("--volume-key-keyring", f"%{kind}:mine:{kind}", *NONE)
    refused(2, "The keyring has no", "open", drive, NAME, *option)
    add = ("sh", "-c", f'keyctl padd {kind} mine:{kind} @u <"$0"')
    run(*add, make_key(rig.directory / "wrong"))
    refused(2, "key", "open", drive, NAME, *option)
    serial = run(*add, key).stdout.strip()
    assert load(drive, len(DATA), *option) == DATA
    run("keyctl", "invalidate", serial)


def test_a_logon_key_does_not_make_the_tool_believe_a_forged_commit(rig: Rig) -> None:
    drive, key = rig.loop(), make_key(rig.directory / "key")
    strongbox("format", drive, *NONE, "--no-keyslots", "--volume-key-file", key)
    serial = run("sh", "-c", 'keyctl padd logon mine:forged @u <"$0"', key).stdout.strip()
    words = ("open", drive, NAME, "--volume-key-keyring", "%logon:mine:forged")
    refused(7, "name its counter", *words, env=os.environ | {"STRONGBOX_STATE": "/absent"})
    head = forge.Head(drive, key)
    head.commit[8:24] = (99).to_bytes(8, "little") * 2
    head.commit[176:184] = (8).to_bytes(8, "little")
    head.write_commit((40,), mac=False)
    refused(8, "wrong size", *words, *NONE)
    assert not MAPPED.exists()
    run("keyctl", "invalidate", serial)


@pytest.mark.parametrize("verb", ["close", "suspend"])
def test_a_seal_that_fails_is_no_success(rig: Rig, verb: str) -> None:
    linear = f"0 {MIB // 512} linear {rig.loop(MIB)} 0"
    spec = f"dev:0:{rig.stack('trusted', linear)}"
    drive = make_volume(rig.loop(), counter=spec)
    strongbox("open", drive, NAME, "--counter", spec, "--seal", 3600)
    poke(MAPPED, 0, DATA)
    run("dmsetup", "wipe_table", "--force", "trusted")
    refused(1, "could not be sealed", verb, NAME)
    assert not MAPPED.exists() if verb == "close" else status()["state"] == "locked"

    run("dmsetup", "reload", "trusted", "--table", linear)
    run("dmsetup", "resume", "trusted")
    strongbox(*(("open", drive) if verb == "close" else ("resume",)), NAME)
    assert peek(MAPPED, 0, len(DATA)) == DATA
    assert strongbox(verb, NAME).stderr == ""


def test_suspend_drops_a_waiting_table_and_its_keys(drive: Path) -> None:
    strongbox("open", drive, NAME)
    run("dmsetup", "reload", NAME, stdin=run("dmsetup", "table", NAME).stdout)
    assert "strongbox" in run("dmsetup", "table", "--inactive", NAME).stdout
    strongbox("suspend", NAME)
    assert "strongbox" not in run("dmsetup", "table", "--inactive", NAME).stdout


def test_stock_cryptsetup_does_not_open_it(drive: Path) -> None:
    before = digest(drive)
    done = run("cryptsetup", "open", drive, NAME, stdin=PASSPHRASE, status=None)
    assert (done.returncode, digest(drive)) == (1, before)
    assert not MAPPED.exists()


def test_suspend_holds_io_until_the_passphrase_is_given(drive: Path) -> None:
    store(drive, DATA)
    before = leftovers()[3]
    run("dmsetup", "create", NAME, "--table", strongbox("table", drive).stdout)
    refused(1, "not suspended", "resume", NAME)
    strongbox("suspend", NAME)
    assert status()["state"] == "locked"
    eventually(lambda: leftovers()[3] == before)
    refused(1, "suspended already", "suspend", NAME)
    refused(5, "is suspended", "verify", NAME)

    read = ["dd", f"if={MAPPED}", "iflag=direct", "bs=4096", "count=1", "status=none"]
    with subprocess.Popen(read, stdout=subprocess.PIPE) as reader:
        try:
            refused(2, "No key slot takes", "resume", NAME, stdin="wrong")
            assert reader.poll() is None
        finally:
            strongbox("resume", NAME)
        assert reader.communicate()[0] == DATA[:4096]
    assert status()["state"] == "rw"


def test_a_locked_volume_can_be_closed(drive: Path) -> None:
    strongbox("open", drive, NAME)
    poke(MAPPED, 0, DATA)
    strongbox("suspend", NAME)
    strongbox("close", NAME)
    assert load(drive, len(DATA)) == DATA


def test_key_slots_change_under_an_open_volume(rig: Rig, drive: Path) -> None:
    strongbox("open", drive, NAME)
    strongbox("header", "backup", drive, rig.directory / "backup")
    strongbox("key", "change", drive, *CHEAP, stdin=f"{PASSPHRASE}\nnew\n")
    strongbox("key", "test", drive, stdin="new")
    poke(MAPPED, 0, DATA)
    assert "can still be read" in strongbox("erase", drive).stderr
    strongbox("close", NAME)
    assert strongbox("erase", drive).stderr == ""
    for passphrase in (PASSPHRASE, "new"):
        refused(2, "has been erased", "open", drive, NAME, stdin=passphrase)
        refused(2, "has been erased", "export", drive, "-", stdin=passphrase)
    strongbox("header", "restore", drive, rig.directory / "backup")
    assert load(drive, len(DATA)) == DATA


def test_no_message_holds_the_key_or_the_passphrase(rig: Rig) -> None:
    key = make_key(rig.directory / "key")
    drive = make_volume(rig.loop(), "--volume-key-file", key)
    with KernelLog() as log:
        runs = [strongbox("-v", "open", drive, NAME)]
        runs += [strongbox("-v", *words) for words in [("suspend", NAME), ("resume", NAME)]]
        runs += [strongbox("status", NAME), strongbox("dump", drive, "--unlock")]
        runs += [run("dmsetup", "table", "--showkeys"), run("cat", "/proc/keys")]
        runs += [strongbox("-v", "close", NAME), strongbox("table", drive)]
    text = log.text + "".join(done.stdout + done.stderr for done in runs)
    assert "strongbox:volume" in text
    assert key.read_bytes().hex()[:16] not in text.lower()
    assert PASSPHRASE not in text
    run("keyctl", "purge", "-p", "logon", "strongbox:volume")


def test_a_large_new_volume_gives_blkid_and_mkfs_no_error(rig: Rig) -> None:
    drive = make_volume(rig.loop(1 << 40))
    with KernelLog() as log:
        strongbox("open", drive, NAME)
        assert run("blkid", "-p", MAPPED, status=2).stderr == ""
        size = status()["sectors"] * 512
        assert peek(MAPPED, size - MIB, MIB) == peek(MAPPED, size // 2, MIB) == bytes(MIB)
        assert run("mkfs.ext4", "-q", MAPPED, "64M").stderr == ""
    assert "error" not in log.text.lower()
    assert status()["integrity_errors"] == 0
    # There a loop device fills the holes that it reads.
    most = (32 if kernel_is_before(5, 11) else 16) * MIB
    assert (rig.directory / "drive0").stat().st_blocks * 512 < most


@pytest.mark.guests("debian")
@pytest.mark.slow
def test_a_control_group_too_small_for_a_slot_is_told_so(rig: Rig) -> None:
    drive, root = rig.loop(), Path("/sys/fs/cgroup")
    costly = ("--pbkdf-memory", 65536, "--pbkdf-force-iterations", 4, "--pbkdf-parallel", 1)
    strongbox("format", drive, *NONE, *costly)
    run("mount", "-t", "cgroup2", "none", root)
    rig.mounts.append(root)
    (root / "cgroup.subtree_control").write_text("+memory")
    (root / "small/inner").mkdir(parents=True)

    def enter() -> None:
        (root / "small/inner/cgroup.procs").write_text("0")

    (root / "small/memory.max").write_text("48M")
    refused(3, "needs 64 MiB", "key", "test", drive, preexec_fn=enter)
    (root / "small/memory.max").write_text("72M")
    strongbox("key", "test", drive, preexec_fn=enter)


def test_completion_offers_open_volumes_as_text(rig: Rig, drive: Path) -> None:
    rig.stack("linear", f"0 8 linear {rig.loop()} 0")
    strongbox("open", drive, NAME)
    strongbox("open", make_volume(rig.loop()), "x=@#")
    assert sorted(complete("strongbox close ")) == [NAME, "x=@#"]
    assert complete("strongbox mirror use b") == [NAME]
    assert complete(f"strongbox open {drive} ") == complete("strongbox tab open ") == []


def test_verify_lists_bad_sectors_until_they_are_rewritten(drive: Path) -> None:
    store(drive, DATA)
    body = KEYSLOTS + dump(drive, "--unlock")["state"]["regions"][0]["body"] * 4096
    for flake in (3, 4, 100):
        flip(drive, body + flake * 4096 + 17)
    strongbox("open", drive, NAME)
    done = strongbox("verify", NAME, status=8)
    assert done.stdout == "24 16\n800 8\n"
    assert "24 sectors" in done.stderr
    assert "in whole flakes, heals it" in done.stderr
    assert '"sector": 800' in strongbox("verify", "--json", NAME, status=8).stdout
    poke(MAPPED, 0, DATA)
    assert strongbox("verify", NAME).stdout == ""


def test_verify_shows_its_progress_on_a_terminal(drive: Path) -> None:
    store(drive, DATA * 4)
    strongbox("open", drive, NAME, "--background-rate", "4M")
    code, screen = on_terminal(("verify", NAME), [])
    assert (code, "scrub: " in screen) == (0, True)


@pytest.mark.parametrize("how", ["signal", "message"])
def test_a_stopped_verify_is_no_success(drive: Path, how: str) -> None:
    store(drive, DATA * 8)
    strongbox("open", drive, NAME, "--background-rate", "512K")
    with subprocess.Popen(["strongbox", "verify", NAME], stderr=subprocess.PIPE) as verify:
        eventually(lambda: status()["job"] == "scrub")
        if how == "signal":
            verify.send_signal(signal.SIGTERM)
        else:
            run("dmsetup", "message", NAME, 0, "scrub", "stop")
        assert verify.wait(60) == 1
    eventually(lambda: status()["job"] == "none")


def test_suspend_refuses_the_volume_that_holds_the_tool(rig: Rig) -> None:
    drive = make_volume(rig.loop(32 * MIB))
    strongbox("open", drive, NAME, *NONE)
    linear = rig.stack("linear", f"0 32768 linear {MAPPED} 0")
    run("mkfs.ext4", "-q", linear)
    tool = rig.mount(linear) / "strongbox"
    run("sh", "-c", 'cp "$(command -v strongbox)" "$0"', tool)
    assert "holds this command" in run(tool, "suspend", NAME, status=5).stderr
    assert status()["state"] == "rw"
    strongbox("suspend", NAME)
    strongbox("resume", NAME)


@pytest.mark.parametrize("words", [(), ("--readonly",), ("--device-size", "1M")])
def test_cryptsetup_maps_nothing(rig: Rig, words: tuple[str, ...]) -> None:
    drive = make_volume(rig.loop())
    before = digest(drive)
    done = run("cryptsetup", "open", drive, NAME, *words, stdin=PASSPHRASE, status=1)
    assert "beyond real size" in done.stderr
    assert not MAPPED.exists()
    assert digest(drive) == before
