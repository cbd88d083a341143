# SPDX-License-Identifier: GPL-2.0
"""strongbox convert against cryptsetup reencrypt, each on a whole drive."""

from .figures import Ratio, Table
from .script import GIB, MIB, Capture, Script

_SIZE = GIB
_KEY = "--key-file key --pbkdf pbkdf2 --pbkdf-force-iterations 1000"
_LUKS = f"cryptsetup luksFormat -q {_KEY} --sector-size {{}} $loop"
_REENCRYPT = f"cryptsetup reencrypt -q {_KEY} $loop"
# What prepares the drive, and what cryptsetup does to it.
_DRIVES = {
    "LUKS2, 512-byte sectors": (_LUKS.format(512), _REENCRYPT),
    "LUKS2, 4096-byte sectors": (_LUKS.format(4096), _REENCRYPT),
    "plain": ("true", f"{_REENCRYPT} --encrypt --reduce-device-size 32M"),
}
_CRYPTS = ("aegis256x2", "chacha12-nh")


def measure(rounds: int) -> Table:
    script = Script("uml", memory_mib=3000)
    script.do("head -c 32 /dev/urandom >key", f"fallocate -l {_SIZE} drive")
    script.do("loop=$(losetup -f --show drive)")
    ours = [
        f"strongbox convert $loop -q {_KEY} --counter none --force --crypt {c}" for c in _CRYPTS
    ]
    runs: dict[str, list[list[Capture]]] = {name: [[], [], []] for name in _DRIVES}
    for _ in range(rounds):
        for name, (prepare, theirs) in _DRIVES.items():
            for command, times in zip((theirs, *ours), runs[name], strict=True):
                script.do("dd if=/dev/zero of=$loop bs=1M count=32 conv=fsync status=none", prepare)
                times.append(script.timed(command))
    script.run("conversions")

    table = Table("In place, against cryptsetup reencrypt", ["From", *_CRYPTS, "MiB/s"])
    for name, commands in runs.items():
        peer, *rates = ([_SIZE / MIB * 1e9 / int(run.text) for run in each] for each in commands)
        ratios = [Ratio(each, peer) for each in rates]
        table.rows.append([name, *ratios, "; ".join(ratio.sides for ratio in ratios)])
    return table
