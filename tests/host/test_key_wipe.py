# SPDX-License-Identifier: GPL-2.0
"""Looks for keys and plaintext in a guest's memory, from outside, before and after a wipe.

The guest learns only the passphrase, so any key there is one that the module or the tool left.
It holds its plaintext in one buffer, for direct I/O, and clears that after each use.
"""

import hmac
import mmap
import os
import struct
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest
from reader import Image
from reader.ciphers import dance
from tool import CHEAP, KEYSLOTS, MIB, PASSPHRASE, flip, make_key, sparse, strongbox

import lab

MEMORY_MIB = 192
ENGINE_KEY_SIZES = {"aes256-xts": 64, "aes128-ctr": 16, "aes256-ctr": 32, "aegis256x2": 32}
CRYPTS = ("chacha20", *ENGINE_KEY_SIZES, "hc128", "sosemanuk", "chacha8", "chacha12-nh")

SCRIPT = """
set -e
pause() { echo "at $1"; until [ -e $SCRATCH/$1 ]; do sleep 0.1; done; }
unlock() { echo "$PASSPHRASE" | strongbox "$@"; }
use() {
    place=0
    for crypt in $CRYPTS; do
        dmsetup message box 0 crypt $crypt
        dd if=/dev/zero of=/dev/mapper/box bs=8K seek=$place count=1 oflag=direct status=none
        place=$((place + 1))
    done
    dd if=/dev/mapper/box of=/dev/null bs=1M count=1 iflag=direct status=none
    dmsetup message box 0 seal
}
unlock recover /dev/drive0 -q --counter none --rebind dev:0:/dev/drive1
unlock open /dev/drive0 box --counter dev:0:/dev/drive1
dmsetup message box 0 forward off
use
dmsetup table box | dmsetup reload box
dmsetup resume box
dmsetup table --showkeys box
dmsetup status box
strongbox status box
cat /proc/keys
pause open
strongbox suspend box
pause wiped
unlock resume box
dd if=/dev/mapper/box of=/dev/null bs=1M count=1 iflag=direct status=none
strongbox close box
pause closed
"""

# Freed pages are soon used again, so each step is looked at before anything else runs.
USER = """
import mmap, os, subprocess, sys, time
SIZE = 512 * 1024
buffer, volume = mmap.mmap(-1, SIZE), os.open("/dev/mapper/box", os.O_RDWR | os.O_DIRECT)

def pause(moment):
    print("at", moment, flush=True)
    while not os.path.exists(f"{os.environ['SCRATCH']}/{moment}"):
        time.sleep(0.1)

def forget(moment):
    buffer[:] = bytes(SIZE)
    pause(moment)

def strongbox(*words):
    subprocess.run(["strongbox", *words], check=True)

def read():
    assert os.preadv(volume, [buffer], 0) == SIZE

def write():
    read()
    assert os.pwritev(volume, [buffer], 0) == SIZE

with open("/dev/urandom", "rb", buffering=0) as source:
    assert source.readinto(buffer) == SIZE
os.pwritev(volume, [buffer], 0)
os.fsync(volume)
pause("held")
for crypt in sys.argv[1:]:
    strongbox("switch", "box", crypt, "--converge", "--wait")
    forget(f"converged-to-{crypt}")
    write()
    forget(f"written-in-{crypt}")
    read()
    forget(f"read-in-{crypt}")

strongbox("mirror", "add", "box", "chacha8", "--wait")
write()
forget("mirrored")
os.fsync(volume)
strongbox("verify", "box")
pause("damage")
read()
while b" healed=1 " not in subprocess.check_output(["dmsetup", "status", "box"]):
    time.sleep(0.1)
forget("healed")
strongbox("suspend", "box")
pause("wiped")
"""

USER_SCRIPT = """
set -e
echo "$PASSPHRASE" | strongbox open /dev/drive0 box --counter none
python3 -c "$USER_PROGRAM" $CRYPTS
strongbox close box
"""


def sha256_midstate(block):
    """What SHA-256 holds after one block, which is how the kernel keeps an HMAC key."""
    primes = [n for n in range(2, 312) if all(n % d for d in range(2, n))]
    start = [int(prime**0.5 % 1 * 2**32) for prime in primes[:8]]

    def spin(word, *counts):
        result = 0
        for count in counts:
            result ^= (word >> count | word << 32 - count) % 2**32
        return result

    words = list(struct.unpack(">16I", block))
    while len(words) < 64:
        x, y = words[-15], words[-2]
        mixed = (spin(x, 7, 18) ^ x >> 3) + (spin(y, 17, 19) ^ y >> 10)
        words.append((words[-16] + words[-7] + mixed) % 2**32)
    state = start
    for word, prime in zip(words, primes, strict=True):
        a, b, c, d, e, f, g, h = state
        first = h + spin(e, 6, 11, 25) + (e & f ^ ~e & g) + int(prime ** (1 / 3) % 1 * 2**32) + word
        second = spin(a, 2, 13, 22) + (a & b ^ a & c ^ b & c)
        state = [(first + second) % 2**32, a, b, c, (d + first) % 2**32, e, f, g]
    return struct.pack("=8I", *((x + y) % 2**32 for x, y in zip(start, state, strict=True)))


def secrets_of(drive, master):
    with Image(drive, master, KEYSLOTS // 512) as image:
        region = image.regions[0]
        secrets = {
            "master": master,
            "extracted": hmac.digest(image.superblock.salt, master, "sha256"),
            "superblock": image.keys.derive("superblock"),
            "commit": image.keys.derive("commit"),
            "region": image.keys.derive("region", region.entry.salt),
            "counter": image.keys.derive("counter", image.commit.binding.id),
        }
        blocks = image.keys.derive("blocks", length=64)
        secrets["blocks"] = blocks[:32]
        secrets["blocks' NH key"] = dance.chacha(blocks[32:], bytes(8), 64, 20)
        for flake in image.flakes():
            secrets[f"flake {flake.index} in {flake.crypt}"] = image.secret(flake)
            if size := ENGINE_KEY_SIZES.get(flake.crypt):
                secrets[flake.crypt] = region.keys[0].engine(flake.crypt_id, size)
            if flake.crypt == "chacha12-nh":
                seed = region.keys[0].engine(flake.crypt_id, 32)
                secrets |= {"NH's seed": seed, "NH's key": dance.chacha(seed, bytes(8), 64, 20)}
    for name in ("extracted", "superblock", "commit", "counter"):
        for side, pad in (("inner", 0x36), ("outer", 0x5C)):
            block = bytes(byte ^ pad for byte in secrets[name].ljust(64, b"\0"))
            secrets[f"{name}, {side} pad"] = block[:32]
            secrets[f"{name}, {side} state"] = sha256_midstate(block)
    secrets["master in hex"] = master.hex().encode()
    return secrets


def descendants():
    children = defaultdict(list)
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parent = stat.read_text().rpartition(") ")[2].split()[1]
            children[int(parent)].append(int(stat.parent.name))
    family = [os.getpid()]
    for pid in family:
        family += children[pid]
    return family[1:]


def guest_memory():
    """User-Mode Linux keeps it in a file that it has open and has deleted."""
    for pid in descendants():
        with suppress(OSError):
            for path in Path(f"/proc/{pid}/fd").iterdir():
                if not path.stat().st_nlink and path.stat().st_size >= MEMORY_MIB * MIB:
                    with path.open("rb") as file:
                        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    pytest.fail("the guest has no memory file")


def used_pages(memory):
    pages = (memory[at : at + 4096] for at in range(0, len(memory), 4096))
    return b"".join(page for page in pages if page != bytes(4096))


def found_in(memory, secrets):
    """Any 16 bytes of a key count."""
    used = used_pages(memory)
    return {
        name
        for name, secret in secrets.items()
        if any(secret[at : at + 16] in used for at in range(0, len(secret), 16))
    }


def test_no_key_outlives_a_wipe_or_a_close(tmp_path):
    drive, key = sparse(tmp_path / "drive"), make_key(tmp_path / "key")
    strongbox("format", drive, "--counter", "none", "--volume-key-file", key, *CHEAP)
    env = {"PASSPHRASE": PASSPHRASE, "CRYPTS": " ".join(CRYPTS)}
    drives, found = [drive, sparse(tmp_path / "counter", MIB)], {}
    with lab.Machine("uml", SCRIPT, drives=drives, memory=MEMORY_MIB, env=env) as machine:
        for moment in ("open", "wiped", "closed"):
            machine.wait_for(f"at {moment}")
            secrets = secrets_of(drive, key.read_bytes())
            with guest_memory() as memory:
                found[moment] = found_in(memory, secrets)
            (machine.scratch / moment).touch()
        result = machine.wait().check()
    print("tried:", len(secrets), {moment: len(names) for moment, names in found.items()})
    assert result.status == 0, result.output
    needed = {"master", "region", "counter", "commit, inner state", *ENGINE_KEY_SIZES}
    assert found["open"] >= needed
    assert found["wiped"] == found["closed"] == set()
    shown = (result.output + result.console).lower()
    assert not [name for name, secret in secrets.items() if secret[:8].hex() in shown]


def test_no_old_key_outlives_a_rekey(tmp_path):
    drive, key = sparse(tmp_path / "drive"), make_key(tmp_path / "key")
    strongbox("format", drive, "--counter", "none", "--volume-key-file", key, *CHEAP)
    env = {"PASSPHRASE": PASSPHRASE, "CRYPTS": " ".join(CRYPTS)}
    script = SCRIPT.partition("strongbox suspend box")[0] + "unlock rekey box --wait; pause rekeyed"
    drives, found = [drive, sparse(tmp_path / "counter", MIB)], {}
    with lab.Machine("uml", script + "; strongbox close box", drives=drives, memory=MEMORY_MIB,
                     env=env) as machine:  # fmt: skip
        machine.wait_for("at open")
        secrets = secrets_of(drive, key.read_bytes())
        for moment in ("open", "rekeyed"):
            machine.wait_for(f"at {moment}")
            with guest_memory() as memory:
                found[moment] = found_in(memory, secrets)
            (machine.scratch / moment).touch()
        assert machine.wait().check().status == 0
    assert found["open"] >= {"master", "region", "blocks", *ENGINE_KEY_SIZES}
    assert {name for name in found["rekeyed"] if not name.startswith("counter")} == set()


def test_no_plaintext_outlives_its_request(tmp_path):
    drive, key = sparse(tmp_path / "drive"), make_key(tmp_path / "key")
    strongbox("format", drive, "--counter", "none", "--volume-key-file", key, *CHEAP,
              "--size", "2M", "--allow-crypts", "freestyle-min")  # fmt: skip
    crypts = ("aes256-xts", "aes128-ctr", "freestyle-min", "aegis256x2", "chacha20")
    env = {"PASSPHRASE": PASSPHRASE, "CRYPTS": " ".join(crypts), "USER_PROGRAM": USER}
    kinds = ("converged-to", "written-in", "read-in")
    steps = [f"{kind}-{crypt}" for crypt in crypts for kind in kinds]
    words, found = set(), {}
    with lab.Machine("uml", USER_SCRIPT, drives=[drive], memory=MEMORY_MIB, env=env) as machine:
        for moment in ("held", *steps, "mirrored", "damage", "healed", "wiped"):
            machine.wait_for(f"at {moment}")
            if moment in ("held", "damage"):
                with Image(drive, key.read_bytes(), KEYSLOTS // 512) as image:
                    words = set(memoryview(bytes(image.read()[: MIB // 2])).cast("Q"))
                    offset = image.flake(0).offset
            if moment == "damage":
                flip(drive, offset)
            with guest_memory() as memory:
                found[moment] = len(words.intersection(memoryview(used_pages(memory)).cast("Q")))
            (machine.scratch / moment).touch()
        result = machine.wait().check()
    assert result.status == 0, result.output
    assert found.pop("held") == len(words) == MIB // 16
    assert {moment: count for moment, count in found.items() if count} == {}
