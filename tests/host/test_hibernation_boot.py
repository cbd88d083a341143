# SPDX-License-Identifier: GPL-2.0
"""A Debian system with its root and its swap on volumes, hibernated by systemd."""

import pytest
from test_boot_anywhere import DRACUT
from tool import CHEAP, MIB, make_key, sparse

import lab
from lab import packages

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

# The lab's own service talks through 9p, whose driver does not survive hibernation.
SERVICE = """
[Unit]
After=multi-user.target
SuccessAction=poweroff
FailureAction=poweroff

[Service]
Type=oneshot
StandardOutput=tty
ExecStart=bash -eu /etc/nap

[Install]
WantedBy=multi-user.target
"""
NAP = """
[ ! -e /var/sums ] || md5sum -c /var/sums
for file in /run/memory /var/before; do head -c 4M /dev/urandom >$file; done
md5sum /run/memory /var/before >/run/sums
# As logind does for `systemctl hibernate`, which would take D-Bus.
systemctl start hibernate.target
sync
echo 3 >/proc/sys/vm/drop_caches
md5sum -c /run/sums
head -c 4M /dev/urandom >/var/after
md5sum /var/before /var/after >/var/sums
echo "working: $(dmsetup status | grep -c 'strongbox rw .* integrity_errors=0 ')."
echo "failed: $(systemctl --failed --no-legend | wc -l)."
"""
FILES = {
    "strongboxtab": "root /dev/vda /etc/key counter=dev:0:/dev/vdc,initramfs\n"
    "swap /dev/vdb /etc/key counter=dev:16:/dev/vdc,initramfs\n",
    "fstab": "/dev/mapper/root / ext4 defaults 0 1\n/dev/mapper/swap none swap sw 0 0\n",
    "modprobe.d/strongbox.conf": "options dm-strongbox allow_hibernation=1\n",
    "initramfs-tools/conf.d/private": "UMASK=0077\n",
    "dracut.conf.d/lab.conf": DRACUT,
    "systemd/system/lab.service": SERVICE,
    "nap": NAP,
}
BUILD = f"""
    set -e
    ln -s drive2 /dev/vdc
    make() {{
        strongbox format $2 --counter dev:$3:/dev/vdc --key-file $SCRATCH/key {" ".join(CHEAP)}
        strongbox open $2 $1 --key-file $SCRATCH/key
    }}
    make root /dev/drive0 0
    make swap /dev/drive1 16
    e2image -ra /dev/drive3 /dev/mapper/root
    mkswap /dev/mapper/swap
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    directory = tmp_path_factory.mktemp("installed")
    system = lab.System.create(directory / "root", more=packages.BOOTS)
    system.run("make -j2 install; systemctl -q mask mdmonitor.service grub-common.service")
    for name, text in FILES.items():
        (system.root / "etc" / name).write_text(text)
    (system.root / "etc/key").write_bytes(make_key(directory / "key").read_bytes())
    sizes = {"vda": 1024 * MIB, "vdb": 512 * MIB, "vdc": MIB}
    drives = [sparse(directory / name, size) for name, size in sizes.items()]
    image = system.make_image(directory / "system", 896 * MIB)
    result = lab.boot("uml", BUILD, drives=[*drives, image], scratch=directory)
    assert result.status == 0, result.output
    image.unlink()
    return system, drives


@pytest.mark.parametrize(
    "generate",
    ["update-initramfs -u -k all", "dracut --force --regenerate-all"],
    ids=["initramfs-tools", "dracut"],
)
def test_the_system_resumes(installed, generate):
    system, drives = installed
    system.run(generate)

    def boot():
        arguments = "plymouth.enable=0 resume=/dev/mapper/swap"
        with system.machine(
            "", "/dev/mapper/root", drives, more_arguments=arguments, memory=768, timeout=600
        ) as machine:
            result = machine.wait()
        assert result.faults == ["the guest died before its script ended"], result.explain()
        return result.console

    first = boot()
    assert "Image saving done" in first, first
    assert "working:" not in first, first
    second = boot()
    assert "Image loading done" in second, second
    assert "working: 2." in second, second
    assert "failed: 0." in second, second
    assert "not closed cleanly" not in first + second
