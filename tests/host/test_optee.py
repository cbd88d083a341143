# SPDX-License-Identifier: GPL-2.0
"""The counter `tee`, on OP-TEE in QEMU's arm64 machine, with an emulated eMMC that it owns."""

import lzma
import re
import shutil
from pathlib import Path

import pytest
from tool import run

import lab
from lab import guests, optee, packages, product
from lab.cache import TESTS, workspace

pytestmark = pytest.mark.slow

GUEST = "debian-arm64"
# The ARM guests cannot see the checkout.
PYTEST = """
    set -e
    cd /tmp
    tar -xf $SCRATCH/tests.tar
    cp $SCRATCH/tee-supplicant /run/lab/bin
    insmod $SCRATCH/nbd.ko nbds_max=4 max_part=0
    until [ -c /dev/mmcblk0rpmb ]; do sleep 1; done
    {first}
    cd tests/guest/counters
    python3 -m pytest -c /tmp/tests/pyproject.toml -v --durations=5 {arguments}
"""
MISSING = """
    mkdir /tmp/ta
    tee-supplicant -f /tmp/tee -l /tmp/ta &
    strongbox counter probe tee || echo "probe gave $?"
    kill $!
    cp $SCRATCH/*.ta /tmp/ta
"""


def run_pytest(scratch: Path, flash: Path, arguments: str, first: str = "") -> str:
    modules = product.kernel_of(guests.find(GUEST)).module_root
    nbd = next(modules.glob("usr/lib/modules/*/kernel/drivers/block/nbd.ko.xz"))
    (scratch / "nbd.ko").write_bytes(lzma.decompress(nbd.read_bytes()))
    run("tar", "-cf", scratch / "tests.tar", "--exclude=released", "tests", cwd=TESTS.parent)
    result = lab.boot(
        GUEST,
        PYTEST.format(first=first, arguments=arguments),
        firmware=flash,
        emmc=lab.Emmc(scratch / "emmc"),
        scratch=scratch,
        extra_packages=packages.ARM_PYTEST,
        timeout=1200,
    )
    print(result.output)
    assert result.status == 0
    return result.output


def passed(output: str, file: str) -> int:
    return len(re.findall(rf"^{file}::.* PASSED", output, re.MULTILINE))


def test_the_counters_attack_tests_pass_on_optee(tmp_path: Path) -> None:
    shared = ("test_counter_rollback.py", "test_counter_cuts.py")
    shutil.copy(optee.firmware().supplicant, tmp_path)
    arguments = f"optee_honest.py {' '.join(shared)} -k tee"
    output = run_pytest(tmp_path, optee.firmware().flash, arguments)
    assert all(passed(output, file) >= 4 for file in ("optee_honest.py", *shared))


def test_no_lie_from_the_application_or_the_supplicant_is_believed(tmp_path: Path) -> None:
    """This OP-TEE has no application built in, and loads a signed file."""
    shutil.copy(optee.wrapped_application(TESTS / "optee/liar.c", tmp_path / "liar"), tmp_path)
    optee.wrapped_supplicant(TESTS / "optee/supplicant.c", tmp_path / "tee-supplicant")
    output = run_pytest(tmp_path, optee.firmware().bare_flash, "optee_hostile.py", MISSING)
    assert "lacks StrongBox's trusted application.\nprobe gave 7" in output
    assert passed(output, "optee_hostile.py")


@pytest.mark.parametrize("guest", ["debian-5.10", "debian-oldest", "debian-newest"])
def test_the_back_end_compiles_for_other_kernels(guest: str) -> None:
    """These are for x86, which has the same client interface but no OP-TEE."""
    make = product.kernel_of(guests.find(guest)).make
    with workspace(f"{guest}-tee") as copy:
        product.copy_sources(copy)
        (copy / "rpmb/tee/tee.o").unlink(missing_ok=True)
        assert not run(*make, "W=1", f"M={copy}", "CONFIG_OPTEE=m", "rpmb/tee/tee.o").stderr
        assert "U tee_client_invoke_func" in run("nm", copy / "rpmb/tee/tee.o").stdout
