# SPDX-License-Identifier: GPL-2.0
"""Emulated counters. A test that takes `hardware` or `bound` runs on each kind."""

import contextlib
import os

import pytest
from bound import Bound
from disk import Disk, TrustedDisk
from emmc import Emmc
from optee import Tee
from swtpm import Tpm

# tests/host/test_optee.py boots that guest, on OP-TEE.
KINDS = ["tee"] if os.environ.get("STRONGBOX_GUEST") == "debian-arm64" else ["dev", "rpmb", "tpm"]


@pytest.fixture
def keep(cleanup):
    return lambda hardware: cleanup.enter_context(contextlib.closing(hardware))


@pytest.fixture
def dev(keep):
    return keep(TrustedDisk())


@pytest.fixture
def rpmb(keep):
    return keep(Emmc())


@pytest.fixture
def tpm(keep, tmp_path):
    if os.environ["STRONGBOX_GUEST"] == "uml-5.10":
        pytest.skip("User-Mode Linux 5.10 has no TPM; debian-5.10 runs this")
    return keep(Tpm(tmp_path / "tpm"))


@pytest.fixture
def tee(keep):
    return keep(Tee())


@pytest.fixture(params=KINDS)
def hardware(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def bind(tmp_path, cleanup, keep):
    def make(hardware, spec=""):
        volume = Bound(tmp_path, keep(Disk()), hardware, spec)
        cleanup.callback(lambda: volume.is_open() and volume.close())
        return volume

    return make


@pytest.fixture
def bound(bind, hardware):
    return bind(hardware)
