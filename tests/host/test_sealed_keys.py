# SPDX-License-Identifier: GPL-2.0
"""Trusted and encrypted keys, sealed by swtpm, as Documentation/embedded.md uses them."""

import pytest
from tool import MIB, sparse
from tool.embedded import install_scripts

import lab
from lab import packages

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

SCRIPT = r"""
set -Eeu
trap 'echo "failed: line $LINENO: $BASH_COMMAND"' ERR
exits() { local status=0; "${@:2}" || status=$?; [ $status = "$1" ]; }
export TPM2TOOLS_TCTI=device:/dev/tpmrm0
cd $SCRATCH

# The unit's root has the host's programs.
root=/mnt
mkdir $root/{usr,dev,sys,proc,run,etc,keys,data,plain}
for name in usr dev sys proc run; do mount --rbind /$name $root/$name; done
for name in bin sbin lib lib64; do ln -s usr/$name $root/$name; done
mount --bind etc $root/etc
mount --bind plain $root/plain
ln -s /dev/drive0 /dev/mmcblk0p3
ln -s /dev/drive1 /dev/mmcblk0p6
for name in fsync xxd; do ln -s "$(command -v toybox)" /run/lab/bin/$name; done
unit() { chroot $root dash /etc/unit/$1; }
forget() { keyctl invalidate "%$1"; }
load() { keyctl add $1 $2 "load $(cat $3)${4-}" @u >/dev/null; }

counter=rpmb:mmcblk0rpmb:5:unit:rpmb
open() { strongbox-min open /dev/drive2 box --counter $counter --volume-key-keyring "$@"; }
holds_data() { open "$@"; cmp -n 4096 /dev/mapper/box data; strongbox-min close box; }

if [ $STRONGBOX_BOOT = 1 ]; then
    tpm2_createprimary -Q -C o -G ecc -c /tmp/parent
    tpm2_evictcontrol -Q -C o -c /tmp/parent 0x81000001
    unit mount-keys
    unit boot
    echo precious >$root/data/file
    unit import-rpmb-key

    # The older kind of blob, whose content ends with a flag.
    chip_key=$(echo $root/keys/rpmb-*.key)
    (cat $chip_key; printf '\0') |
        tpm2_create -Q -C 0x81000001 -i- -a userwithauth -r /tmp/private -u /tmp/public
    cat /tmp/private /tmp/public | xxd -p | tr -d ' \n' >rpmb-trusted.blob

    keyctl pipe $(keyctl add trusted unit:data "new 32 keyhandle=0x81000001" @u) >trusted.blob
    keyctl pipe $(keyctl add encrypted unit:next "new trusted:unit:keys 32" @u) >encrypted.blob
    keyctl add trusted unit:long "new 64 keyhandle=0x81000001" @u
    format="strongbox-min format /dev/drive2 --no-keyslots --counter $counter"
    exits 1 $format --rpmb-key-file $chip_key --volume-key-keyring %trusted:unit:long
    # The tool cannot sign with the encrypted key that the keyring has.
    exits 2 $format --volume-key-keyring %trusted:unit:data
    exits 4 strongbox-min dump /dev/drive2
    $format --rpmb-key-file $chip_key --volume-key-keyring %trusted:unit:data
    cp /dev/drive2 old
    open %trusted:unit:data
    head -c 4096 /dev/urandom | tee data >/dev/mapper/box
    sync
    busybox reboot -f
fi

# Neither a planted flag nor an option after the blob is obeyed.
touch plain/format
exits 1 unit mount-keys
rm plain/format
cp plain/keys.blob /tmp/blob
echo ' keyhandle=0x81000001' >>plain/keys.blob
exits 1 unit mount-keys
cp /tmp/blob plain/keys.blob

unit mount-keys
unit boot
grep -q precious $root/data/file
exits 1 touch $root/keys/file

exits 2 open %trusted:unit:data
load trusted unit:data trusted.blob
exits 2 open %trusted:unit:data
load encrypted unit:rpmb plain/rpmb.blob
exits 2 open %trusted:unit:keys
holds_data %trusted:unit:data
forget encrypted:unit:rpmb

keyctl add trusted unit:rpmb "new 32 keyhandle=0x81000001" @u
exits 7 open %trusted:unit:data
forget trusted:unit:rpmb
load trusted unit:rpmb rpmb-trusted.blob " keyhandle=0x81000001"
holds_data %trusted:unit:data

load encrypted unit:next encrypted.blob
open %trusted:unit:data
strongbox-min suspend box
strongbox-min resume box --volume-key-keyring %trusted:unit:data
strongbox-min message box rekey start :32:encrypted:unit:next
strongbox-min close box
exits 2 open %trusted:unit:data
holds_data %encrypted:unit:next

cat old >/dev/drive2
exits 6 open %trusted:unit:data
umount $root/data $root/keys
echo "all done"
"""


def test_sealed_keys_serve_as_the_volume_key_and_as_the_rpmb_key(tmp_path):
    packages.install(packages.TPM_TOOLS)
    install_scripts(tmp_path)
    (tmp_path / "plain").mkdir()
    (tmp_path / "plain/format").touch()
    drives = [sparse(tmp_path / f"drive{number}", 8 * MIB) for number in range(3)]
    hardware = {"emmc": lab.Emmc(tmp_path / "emmc"), "tpm": tmp_path / "tpm", "drives": drives}
    result = lab.boot("trusted", SCRIPT, scratch=tmp_path, timeout=600, **hardware)
    assert result.status == 0 and result.output.endswith("all done\n"), result.output
