# SPDX-License-Identifier: GPL-2.0
"""Copies of a virtual machine, resumed from one snapshot of its memory, share no keystream.

The machine has no generation id device, so its kernel cannot know that it was copied. It runs
from an initramfs, because QEMU cannot save a guest that has the host's files mounted.
"""

import re
import shutil
from dataclasses import dataclass

import pytest
import ramdisk
from reader import Image
from tool import make_key, sparse, strongbox

import lab

GUEST = "debian"
FLAKE = 4096
WRITES = 256
LETTERS = "ab"
SNAPSHOTS = 6

# A resumed copy starts with an empty console, so each question is asked until it is answered.
INIT = """
dmsetup create box --table "0 {sectors} strongbox {key} /dev/vda 0 none"
dmsetup mknodes box
write() {{ dd if=/$1 of=/dev/mapper/box bs={flake} oflag=direct conv=fsync status=none; }}
ask() {{ until echo "$1?" && read -r -t 1 reply; do :; done; }}

write a
ask Ready
ask Letter
write $reply
noise=$(head -c 16 /dev/urandom | xxd -p)
dmsetup remove box
echo "noise=$noise rdrand=$(grep -cw rdrand /proc/cpuinfo)"
ask Done
"""


@dataclass(frozen=True)
class Life:
    # Drawn from the kernel's generator after the writes.
    noise: str
    rdrand: bool
    # In the order of the writes.
    pads: list[bytes]


def plaintext(letter):
    return letter.encode() * FLAKE * WRITES


def make_kernel(directory, key, sectors):
    tree = directory / "tree"
    ramdisk.add_programs(tree, "dmsetup")
    ramdisk.add_modules(tree, GUEST)
    for letter in LETTERS:
        (tree / letter).write_bytes(plaintext(letter))
    return ramdisk.pack(tree, GUEST, INIT.format(key=key.hex(), sectors=sectors, flake=FLAKE))[0]


def live(machine, letter, drive, key):
    with machine:
        machine.answer("Letter?", letter)
        machine.answer("Done?", "")
        noise, rdrand = re.findall(r"noise=(\w{32}) rdrand=(\d)", machine.cut_power().console)[0]
    with Image(drive, key) as image:
        assert image.read(0, FLAKE * WRITES) == plaintext(letter)
        ciphertexts = [image.ciphertext(flake) for flake in image.flakes()]
    assert len(ciphertexts) == WRITES
    pads = [bytes(byte ^ ord(letter) for byte in each[:32]) for each in ciphertexts]
    return Life(noise, rdrand != "0", pads)


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(("cpu", "rdrand"), [("Nehalem", False), ("Nehalem,+rdrand", True)])
def test_copies_of_a_running_machine_share_no_keystream(tmp_path, cpu, rdrand):
    drive, key_file = sparse(tmp_path / "drive"), make_key(tmp_path / "key")
    key = key_file.read_bytes()
    options = ("--counter", "none", "--no-keyslots", "--crypt", "chacha20")
    strongbox("format", drive, "--volume-key-file", key_file, *options)
    with Image(drive, key) as image:
        kernel = make_kernel(tmp_path, key, image.size // 512)
    snapshot, saved, own = (tmp_path / name for name in ("snapshot", "saved", "own"))

    def machine(image, **options):
        return lab.Machine(
            GUEST, "", drives=[image], kernel=kernel, cpu=cpu, cpus=1, memory=256, **options
        )

    def copy(letter):
        shutil.copy(saved, own)
        return live(machine(own, resume=snapshot), letter, own, key)

    with machine(drive) as original:
        original.answer("Ready?", "")
        # A kernel that happens to reseed its generator just after the snapshot proves nothing.
        for _ in range(SNAPSHOTS):
            original.save(snapshot, [saved])
            one, other = map(copy, LETTERS)
            assert one.rdrand == other.rdrand == rdrand
            shared = sum(a == b for a, b in zip(one.pads, other.pads, strict=True))
            assert not shared, f"{shared} of {WRITES} keystreams cover two plaintexts"
            if one.noise == other.noise:
                return
    pytest.fail("the copies' kernels never drew the same random bytes")
