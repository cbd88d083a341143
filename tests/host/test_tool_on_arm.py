# SPDX-License-Identifier: GPL-2.0
"""The tool, built for ARM: with a 32-bit long, an unsigned char, and 16 KiB pages."""

from pathlib import Path

import pytest
import released
from tool import CHEAP

import lab
from lab import product

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("guest", ["armhf", "arm64-16k"])]


def succeeds(guest: str, script: str, **options) -> str:
    build = product.Options(strict=True, extras=False)
    result = lab.boot(guest, f"set -ex\ncd /tmp\n{script}", build=build, **options)
    assert result.status == 0, result.output
    return result.output


def test_it_opens_and_exports_the_released_volume(guest: str, tmp_path: Path) -> None:
    released.unpack(tmp_path)
    script = """
        options="--key-file $SCRATCH/passphrase --counter dev:16:/dev/drive1"
        strongbox export /dev/drive0 exported $options
        cmp exported $SCRATCH/plaintext
        strongbox open /dev/drive0 box $options
        cmp /dev/mapper/box exported
        strongbox verify box
        strongbox close box
    """
    succeeds(guest, script, drives=[tmp_path / "drive", tmp_path / "counter"], scratch=tmp_path)


def test_the_module_reads_what_it_imports_on_the_vector_unit(guest: str) -> None:
    script = """
        head -c 32 /dev/urandom >master
        head -c 1048576 /dev/urandom >data
        options="--volume-key-file master --counter none"
        for shape in "chacha12-nh 4096" "chacha12-nh 512" "salsa20 512" "aegis256x2 4096"; do
            set -- $shape
            rm -f image exported
            truncate -s 16M image
            strongbox import data image --no-keyslots $options --crypt $1 --flake-size $2
            strongbox open image box $options
            cmp -n 1048576 /dev/mapper/box data
            strongbox close box
            strongbox export image exported $options
            cmp -n 1048576 exported data
        done
    """
    succeeds(guest, script)


def test_it_handles_more_sectors_than_32_bits_count(guest: str) -> None:
    script = f"""
        echo first >key
        echo second >other
        head -c 65536 /dev/urandom >data
        at_the_end="bs=65536 count=1 status=none"
        last=$((5 * 16777216 - 1))

        truncate -s {6 << 40} image
        strongbox format image --counter none --size 3T --label 'größe' --key-file key \\
            {" ".join(CHEAP)}
        strongbox key add image other --key-file key {" ".join(CHEAP)}
        strongbox key remove image --key-file key
        strongbox open image box --counter none --key-file other
        strongbox resize box --size 5T
        strongbox pin box aes256-xts --offset $((last * 65536)) --size 64K
        dd if=data of=/dev/mapper/box seek=$last conv=fsync $at_the_end
        strongbox suspend box
        strongbox resume box --key-file other
        dd if=/dev/mapper/box skip=$last $at_the_end | cmp - data
        strongbox status box --json
        strongbox close box
        strongbox dump image
        strongbox export image exported --counter none --key-file other
        dd if=exported skip=$last $at_the_end | cmp - data
    """
    output = succeeds(guest, script)
    assert f'"sectors": {5 << 31}' in output
    assert '"aes256-xts": 16' in output
    assert " größe\n" in output
