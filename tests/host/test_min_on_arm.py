# SPDX-License-Identifier: GPL-2.0
"""strongbox-min for each architecture and C library, and beneath F2FS with fscrypt."""

import lzma
import os
from pathlib import Path

import pytest
from tool import MIB, dump, make_key, run, sparse

import lab
from lab import cache, debian, guests, product, small

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

MACHINES = {"amd64": "X86-64", "arm64": "AArch64", "armhf": "ARM"}
BARE = product.Options(extras=False)
SHELL = """
set -ex
cd $SCRATCH
exits() { wanted=$1; shift; status=0; "$@" || status=$?; [ $status = $wanted ]; }
"""


@pytest.mark.parametrize("libc", ["musl", "glibc"])
@pytest.mark.parametrize("architecture", MACHINES)
def test_it_is_static_and_on_musl_small(architecture, libc, tmp_path):
    tool = small.build(architecture, libc, tmp_path)
    headers = run("readelf", "--file-header", "--program-headers", tool).stdout
    assert f" {MACHINES[architecture]}\n" in headers
    assert "INTERP" not in headers and "DYNAMIC" not in headers
    print(f"{architecture} {libc}: {tool.stat().st_size / 1024:.0f} KiB")
    assert libc == "glibc" or tool.stat().st_size < 512 << 10
    if architecture == "amd64":
        image, key = sparse(tmp_path / "image"), ("--volume-key-file", make_key(tmp_path / "key"))
        run(tool, "format", image, "--no-keyslots", "--counter", "none", "--label", "größe", *key)
        assert dump(image, *key)["label"] == "größe"


@pytest.mark.parametrize(("guest", "architecture"), [("armhf", "armhf"), ("debian-arm64", "arm64")])
def test_it_drives_the_module_on_arm(guest, architecture, tmp_path):
    for libc in ("musl", "glibc"):
        small.build(architecture, libc, tmp_path / libc)
    key = make_key(tmp_path / "key")
    drives = [sparse(tmp_path / "drive"), sparse(tmp_path / "counter", MIB)]
    script = """
        options="--volume-key-file key --counter dev:0:/dev/drive1"
        ./musl format /dev/drive0 --no-keyslots $options
        ./glibc open /dev/drive0 box $options
        cat key >/dev/mapper/box
        ./musl message box fold
        ./musl close box
        cp /dev/drive0 /tmp/old
        ./musl open /dev/drive0 box --volume-key-file key
        cmp -n 32 key /dev/mapper/box
        strongbox status box >/tmp/whole
        ./musl status box | cmp - /tmp/whole
        ./glibc close box
        cat /tmp/old >/dev/drive0
        exits 6 ./musl open /dev/drive0 box $options

        # More sectors than 32 bits count, under a key that only the kernel reads.
        truncate -s 3072G /tmp/image
        keyctl padd logon unit:data @u <key
        options="--volume-key-keyring %logon:unit:data --counter none"
        ./musl format /tmp/image --no-keyslots --size 2560G $options
        ./musl open /tmp/image box $options
        ./musl status box --json
        ./musl close box
    """
    result = lab.boot(guest, SHELL + script, drives=drives, scratch=tmp_path, build=BARE)
    assert result.status == 0, result.output
    assert f'"sectors": {2560 << 21},' in result.output
    assert dump(drives[0], "--volume-key-file", key)["authenticated"]


def copy_modules(guest, names, directory):
    """An ARM guest loads none on demand."""
    root = product.kernel_of(guests.find(guest)).module_root
    query = ("/sbin/modprobe", "-d", root, "-S", debian.release(root), "--show-depends", "-a")
    lines = run(*query, *names).stdout.splitlines()
    paths = dict.fromkeys(Path(line.split()[1]) for line in lines if line.startswith("insmod"))
    for number, path in enumerate(paths):
        (directory / f"{number:02}.ko").write_bytes(lzma.decompress(path.read_bytes()))


def test_f2fs_with_fscrypt_lies_on_a_volume(tmp_path):
    small.build("arm64", "musl", tmp_path)
    source, compiler = cache.TESTS / "tool/fscrypt.c", small.compiler("arm64", "musl", tmp_path)
    run(*compiler, "-static", "-Wall", "-Werror", source, "-o", tmp_path / "fscrypt")
    copy_modules("debian-arm64", ("f2fs", "crc32_generic", "cts", "cbc", "sha512"), tmp_path)
    make_key(tmp_path / "key")
    (tmp_path / "user.key").write_bytes(os.urandom(64))
    (tmp_path / "photo").write_bytes(b"private-content " * 64 + os.urandom(2 * MIB))
    drives = [sparse(tmp_path / "drive", 96 * MIB), sparse(tmp_path / "counter", MIB)]
    shell = """
        # Some are loaded already.
        for module in *.ko; do insmod $module || true; done
        options="--volume-key-file key --counter dev:0:/dev/drive1"
        volume=/dev/mapper/userdata
        open() { ./strongbox-min open /dev/drive0 userdata --allow-discards $options; }
    """
    first = """
        ./strongbox-min format /dev/drive0 --no-keyslots --sector-size 4096 $options
        open
        mkfs.f2fs -q -O encrypt $volume
        cp /dev/drive0 old
        mount -t f2fs $volume /mnt
        mkdir /mnt/user
        ./fscrypt /mnt/user <user.key
        echo public-content >/mnt/plain
        cp photo /mnt/user/deleted
        sync
        rm /mnt/user/deleted
        cp photo /mnt/user/private-name
        ./strongbox-min switch userdata aes256-xts
        dd if=photo of=/mnt/user/private-name bs=64K count=8 conv=notrunc,fsync
        sync
        set +x
        echo flushed
        # An idle ARM guest's clock leaps, so a sleep would end at once.
        while :; do :; done
    """
    second = """
        open
        mount -t f2fs $volume /mnt
        grep -q public-content /mnt/plain
        [ "$(ls /mnt/user | wc -l)" = 1 ]
        exits 1 test -e /mnt/user/private-name
        exits 1 cat /mnt/user/*
        ./fscrypt /mnt/user <user.key
        cmp photo /mnt/user/private-name
        fstrim /mnt
        umount /mnt
        fsck.f2fs -f --dry-run $volume
        cp $volume inside
        ./strongbox-min verify userdata
        ./strongbox-min status userdata --json
        ./strongbox-min close userdata
        cp /dev/drive0 outside
        cat old >/dev/drive0
        exits 6 open
    """
    options = {"drives": drives, "scratch": tmp_path, "build": BARE, "timeout": 600}
    with lab.Machine("debian-arm64", SHELL + shell + first, **options) as machine:
        machine.wait_for("flushed")
        machine.cut_power()
    result = lab.boot("debian-arm64", SHELL + shell + second, **options)
    assert result.status == 0, result.output
    assert '"last_close": "unclean"' in result.output and "[Fail]" not in result.output
    inside, outside = ((tmp_path / name).read_bytes() for name in ("inside", "outside"))
    assert b"public-content" in inside and b"public-content" not in outside
    assert b"private-content" not in inside and b"private-name" not in inside
