# SPDX-License-Identifier: GPL-2.0
"""What the hook gathers with Debian 12's initramfs-tools, tried with no kernel and no boot."""

import os
import shutil
from pathlib import Path

import pytest
from tool import PASSPHRASE, Word, dump, forge, make_volume, run, sparse, strongbox

from lab import packages, sysroot
from lab.cache import CHECKOUT

TOOLS = "usr/share/initramfs-tools"
ENTRY = "root /dev/vda none counter=none"


@pytest.fixture
def stage(tmp_path: Path) -> Path:
    """An installation beside hook-functions, where modinfo finds any module."""
    packages.install(packages.GUEST)
    debian = sysroot.unpack("initramfs-tools", packages.INITRAMFS, release=packages.OLDEST_RELEASE)
    built = Path(shutil.which("strongbox")).parent
    settings = (f"O={built}", f"DESTDIR={tmp_path}", "PREFIX=/opt", "DKMS=no")
    run("make", "-s", "-o", "tool", "-C", CHECKOUT, "install", *settings)
    shutil.copy(debian / TOOLS / "hook-functions", tmp_path / TOOLS)
    (tmp_path / "opt/sbin/modinfo").symlink_to("/bin/true")
    return tmp_path


def as_mkinitramfs(stage: Path, tab: str, script: str) -> str:
    """The initramfs is made in the stage's `tree`."""
    for merged in ("bin", "sbin", "lib", "lib64"):
        (stage / "tree/usr" / merged).mkdir(parents=True)
        (stage / "tree" / merged).symlink_to(f"usr/{merged}")
    (stage / "tab").write_text(tab)
    sandbox: list[Word] = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--bind", stage, stage]
    sandbox += ["--ro-bind", stage / "opt", "/opt", "--ro-bind", stage / "usr/share", "/usr/share"]
    env = {"PATH": "/opt/sbin:/usr/sbin:/usr/bin", "STRONGBOXTAB": str(stage / "tab")}
    env |= {"DESTDIR": str(stage / "tree"), "version": "none", "verbose": "n"}
    return run(*sandbox, "sh", "-ec", script, env=env).stdout


@pytest.mark.skipif(os.cpu_count() == 1, reason="a slot made on one CPU has one thread")
def test_the_tool_has_what_argon2s_threads_need(stage: Path) -> None:
    as_mkinitramfs(stage, f"{ENTRY},initramfs", f"/{TOOLS}/hooks/strongbox")
    drive = sparse(stage / "tree/drive")
    cost = ("--pbkdf-memory", 1024, "--pbkdf-force-iterations", 4)
    strongbox("format", drive, "--counter", "none", *cost)
    assert dump(drive)["keyslots"][0]["threads"] > 1

    inside = ("bwrap", "--bind", stage / "tree", "/", "--dev", "/dev", "--proc", "/proc")
    unlock = ("/usr/sbin/strongbox", "dump", "--unlock", "/drive")
    run(*inside, *unlock, stdin=PASSPHRASE)
    assert "passphrase" in run(*inside, *unlock, stdin="wrong", status=2).stderr


TPM_TOKEN = {
    "type": "systemd-tpm2",
    "keyslots": ["0"],
    "tpm2-blob": "AAAA",
    "tpm2-pcrs": [7],
    "tpm2-policy-hash": "00",
}


@pytest.mark.parametrize(
    ("token", "device", "options", "plugins"),
    [
        (TPM_TOKEN, "drive", "", {"tpm2"}),
        (TPM_TOKEN, "drive", ",no-tokens", set()),
        (TPM_TOKEN | {"type": "systemd-*"}, "drive", "", set()),
        (TPM_TOKEN | {"keyslots": []}, "drive", "", set()),
        (TPM_TOKEN, "absent", "", {"tpm2", "fido2", "pkcs11"}),
    ],
)
def test_the_initramfs_has_the_plugins_of_its_tokens(
    stage: Path, token: object, device: str, options: str, plugins: set[str]
) -> None:
    drive, tree = make_volume(sparse(stage / "drive")), stage / "tree"
    forge.edit_luks(drive, lambda luks: luks["tokens"].update({"1": token}))
    entry = f"root {stage / device} none counter=none,initramfs{options}"
    as_mkinitramfs(stage, entry, f"/{TOOLS}/hooks/strongbox")
    found = tree.glob("usr/lib/*/cryptsetup/*")
    assert {path.stem.rpartition("-")[2] for path in found} == plugins
    assert any(tree.glob("usr/lib/*/libfido2.so.1")) == ("fido2" in plugins)
    if plugins:
        shutil.copy(drive, tree)
        inside = ("bwrap", "--bind", tree, "/", "--dev", "/dev", "--proc", "/proc")
        unlock = ("/usr/sbin/strongbox", "dump", "--unlock", "/drive")
        # The plugin has loaded, with its libraries, and has looked for a TPM.
        assert "hardware of token 1" in run(*inside, *unlock, stdin=PASSPHRASE).stderr


@pytest.mark.parametrize(
    ("counter", "tpm_driver", "needed"),
    [
        ("tee:0", "tpm_tis", True),
        ("tpm:0x1500000", "optee-ftpm", True),
        ("tpm:0x1500000", "tpm_tis", False),
        ("none", "optee-ftpm", False),
    ],
)
def test_the_supplicant_is_there_for_a_counter_in_optee(
    stage: Path, counter: str, tpm_driver: str, needed: bool
) -> None:
    shutil.copy("/bin/true", stage / "opt/sbin/tee-supplicant")
    sysfs = f"--tmpfs /sys --symlink ../{tpm_driver} /sys/class/tpm/tpm0/device/driver"
    entries = "\n".join(f"{name} /dev/{name} none counter={counter},initramfs" for name in "ab")
    as_mkinitramfs(stage, entries, f"bwrap --dev-bind / / {sysfs} /{TOOLS}/hooks/strongbox")
    programs = ("sbin/tee-supplicant", "sbin/dmsetup", "lib/strongbox/supplicant")
    assert [(stage / "tree" / program).exists() for program in programs] == [needed] * 3


@pytest.mark.parametrize(("tab", "keymap"), [(f"{ENTRY},initramfs", "y"), (ENTRY, "n"), ("", "n")])
def test_the_layout_is_asked_for_if_a_volume_opens_early(
    stage: Path, tab: str, keymap: str
) -> None:
    script = f'KEYMAP=n; . /{TOOLS}/conf-hooks.d/strongbox; printf "$KEYMAP"'
    assert as_mkinitramfs(stage, tab, script) == keymap
