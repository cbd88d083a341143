# SPDX-License-Identifier: GPL-2.0
"""FlexTrade scores, and the crypts across architectures."""

import json
import random
from pathlib import Path

import pytest
from tool import MIB, dump, make_key, refused, run, sparse, strongbox

import lab

CHECKOUT = Path(__file__).parents[2]

# Rounds, randomization and expansion, from Table 2 of the FlexCrypt paper.
PAPER = {
    "chacha8": (0, 0, 1),
    "chacha12": (0.5, 0, 1),
    "chacha20": (1, 0, 1),
    "salsa8": (0, 0, 1),
    "salsa12": (0.5, 0, 1),
    "salsa20": (1, 0, 1),
    "hc128": (0, 0, 1),
    "hc256": (1, 0, 1),
    "freestyle-min": (0, 1, 0),
    "freestyle-fast": (0, 1.34, 0),
    "freestyle-balanced": (0.5, 1.67, 0),
    "freestyle-strong": (1, 2, 0),
}
SCORES = {
    **PAPER,
    **dict.fromkeys(("aes256-ctr", "aes256-xts", "rabbit", "sosemanuk"), (1, 0, 1)),
    "aes128-ctr": (0, 0, 1),
    "aegis256x2": (1, 0, 1),
    "chacha12-nh": (0.5, 0, 1),
}


def test_the_scores_are_the_papers() -> None:
    table = json.loads(strongbox("crypts", "--json").stdout)
    assert {
        crypt["name"]: (crypt["rounds"], crypt["randomization"], crypt["expansion"])
        for crypt in table["crypts"]
    } == SCORES
    for crypt in table["crypts"]:
        assert crypt["trade"] == pytest.approx(crypt["rounds"] + crypt["randomization"])
        assert crypt["expansion_bytes"] == (0 if crypt["expansion"] else 184)


def test_people_see_the_same_scores_and_the_cautions() -> None:
    rows = {line.split()[0]: line for line in strongbox("crypts").stdout.splitlines() if line}
    for name, scores in SCORES.items():
        assert tuple(map(float, rows[name].split()[1:4])) == scores

    def cautioned(caution: str) -> set[str]:
        return {name for name in SCORES if caution in rows[name]}

    assert cautioned("reduced rounds") >= {"chacha8", "chacha12", "salsa8", "salsa12"}
    assert cautioned("128-bit") == {"aes128-ctr", "rabbit", "sosemanuk", "hc128"}
    assert cautioned("little studied") >= {"freestyle-strong", "hc256", "rabbit"}
    assert len(rows["chacha20"].split()) == 5


def test_format_picks_by_this_cpu_and_says_which(tmp_path: Path) -> None:
    has_aes = "aes" in Path("/proc/cpuinfo").read_text().split()
    expected = "aegis256x2" if has_aes else "chacha12-nh"
    image, key = sparse(tmp_path / "image"), ("--volume-key-file", make_key(tmp_path / "key"))
    done = strongbox("format", image, "--counter", "none", "--no-keyslots", *key)
    assert done.stdout == ""
    assert f"crypt is {expected}," in done.stderr
    assert dump(image, *key)["state"]["crypts_used"] == [expected]
    assert json.loads(strongbox("crypts", "--json").stdout)["default"] == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("guest", "cpu", "crypt", "driver"),
    [
        ("debian", "Nehalem", "chacha12-nh", "kernel"),
        ("debian", "Westmere", "aegis256x2", "aesni"),
        ("arm64", "", "aegis256x2", "armv8"),
        ("armhf", "", "chacha12-nh", "kernel"),
    ],
)
def test_format_picks_what_the_module_runs_fast(guest, cpu, crypt, driver) -> None:
    script = f"""
        set -e
        cd /tmp
        truncate -s 16M image
        head -c 32 /dev/urandom >key
        head -c 65536 /dev/urandom >data
        options="--counter none --volume-key-file key"
        strongbox format image --no-keyslots $options
        strongbox open image box $options
        dd if=data of=/dev/mapper/box conv=fsync status=none
        strongbox close box
        strongbox open image box $options
        head -c 65536 /dev/mapper/box | cmp - data
        dmsetup status box
        strongbox close box
        strongbox benchmark --crypt {crypt}
    """
    result = lab.boot(guest, script, cpu=cpu)
    assert result.status == 0, result.output
    assert f"crypt is {crypt}," in result.output
    assert f" flakes={crypt}:16 " in result.output
    assert driver in result.output


@pytest.mark.parametrize("score", ["", "high", "1.", ".5", "1.234", "1e1", "9" * 30])
def test_benchmark_refuses_a_malformed_score(score: str) -> None:
    refused(1, "trade score", "benchmark", score)


def test_benchmark_refuses_other_mistakes() -> None:
    refused(1, "--flake-size takes", "benchmark", "--flake-size", 768)
    refused(1, "Unknown crypt", "benchmark", "--crypt", "rot13")


def test_the_cores_need_nothing_of_the_kernel(tmp_path: Path) -> None:
    sources = sorted((CHECKOUT / "crypts/cores").glob("*.c"))
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-Wl,--no-undefined"]
    run("cc", *flags, *sources, "-o", tmp_path / "cores.so")
    assert "sbx_freestyle_decrypt" in run("nm", "-D", tmp_path / "cores.so").stdout


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("writer", "reader"), [("armhf", "uml"), ("arm64", "uml"), ("uml", "armhf"), ("uml", "arm64")]
)
def test_a_volume_moves_between_architectures(tmp_path: Path, writer: str, reader: str) -> None:
    image, key = sparse(tmp_path / "image", 32 * MIB), make_key(tmp_path / "key")
    raw = ("--volume-key-file", key, "--no-keyslots", "--counter", "none")
    strongbox("format", image, *raw, "--allow-crypts", "freestyle-strong")
    data = random.Random(0).randbytes(len(SCORES) * 65536)
    (tmp_path / "data").write_bytes(data)
    table = f"0 {dump(image)['sectors']} strongbox {key.read_bytes().hex()} /dev/drive0 0 none"

    def boot(guest: str, script: str) -> str:
        script = f"set -e; dmsetup create v --table '{table}'; dmsetup mknodes\n{script}"
        script += "\ndmsetup status v; dmsetup remove v"
        result = lab.boot(guest, script, drives=[image], scratch=tmp_path)
        assert result.status == 0, result.output
        return result.output

    copy = "dd bs=65536 status=none"
    writes = ["dmsetup message v 0 forward off"]
    for index, crypt in enumerate(SCORES):
        writes += [
            f"dmsetup message v 0 crypt {crypt}",
            f"{copy} if=$SCRATCH/data of=/dev/mapper/v skip={index} seek={index} count=1",
            "sync /dev/mapper/v",
        ]
    boot(writer, "\n".join(writes))
    status = boot(reader, f"{copy} if=/dev/mapper/v of=$SCRATCH/read count={len(SCORES)}")
    assert (tmp_path / "read").read_bytes() == data
    assert all(f"{crypt}:16" in status for crypt in SCORES)
