# SPDX-License-Identifier: GPL-2.0
"""Edits any metadata block as only the key's holder could: every hash and MAC above it holds."""

import hashlib

from reader.keys import BlockNames, Keys
from reader.pending import Patch
from reader.ring import CHUNK
from tool.forge import sign_commit
from volumes import BLOCK

from .harm import DATA, survey

EDGES = (0, 1, 2, 3, 7, 8, 9, 12, 13, 31, 32, 33, 63, 64, 65, 127, 128, 129, 170, 255, 256, 1024,
         CHUNK, 4096, 8192, 8193, 65528, 65536, 0xFFFF0000, 2**31, 2**40, 2**50, 2**62)  # fmt: skip


def _table(count, size, *fields, start=0):
    return [(start + size * row + at, width) for row in range(count) for at, width in fields]


_POINTER = ((0, 32), (32, 8), (40, 8), (48, 4), (52, 1), (53, 1), (54, 1), (55, 1), (56, 1),
            (56, 4), (60, 2))  # fmt: skip
_REGION = ((0, 8), (8, 8), (16, 4), (20, 4), (24, 2), (26, 1), (30, 1), (32, 8), (64, 4), (68, 2),
           (136, 8), (632, 8))  # fmt: skip
# Each field's offset and size, as format.md gives them.
FIELDS = {
    "super": [(8, 4), (12, 1), (13, 1), (14, 2), (16, 4), (20, 2), (22, 1), (24, 8), (48, 8),
              (112, 48), (160, 4), (240, 8)],
    "commit": [(8, 8), (16, 8), (24, 4), (32, 8), (40, 8), (88, 32), (120, 1), (128, 8), (136, 8),
               (121, 1), (144, 32), (176, 8), (256, 256)],
    "spill": [(0, 32), *_table(8, 8, (0, 8), start=512)],
    "root": _table(3, 64, *_POINTER) + _table(3, 64, *_POINTER, start=16 * 64),
    "top": _table(3, 64, *_POINTER),
    "node": _table(2, 64, *_POINTER) + _table(8, 64, *_POINTER),
    "index": _table(5, 64, *_POINTER),
    "spare table": _table(5, 24, (0, 4), (4, 4), (8, 8), (16, 8)),
    "leaf": _table(4, 32, (0, 16), (16, 14), (30, 1), (30, 1), (30, 2)),
    "expansion": _table(32, 8, (0, 1), (0, 8)),
    "policy": [*_table(5, 8, (0, 8)), *_table(16, 1, (64, 1)), *_table(4, 8, (80, 8)),
               (112, 4), (116, 1)],
    "regions": _table(3, 640, *_REGION, start=4096),
    "pins": _table(3, 24, (0, 8), (8, 8), (16, 1), start=24576),
    "patch": [(0, 1), (2, 2), (4, 4), (8, 8)],
    "change": [(0, 1), (1, 1), (2, 1), (3, 1), (4, 4), (8, 4), (12, 1), (13, 1), (14, 2), (16, 4),
               (20, 4), (24, 8), (40, 8), (48, 8), (56, 1), (57, 1), (57, 4), (86, 1), (94, 2)],
}  # fmt: skip
IN_STATE = ("policy", "regions", "pins")


def mutate(random, data, offset, size):
    old = int.from_bytes(data[offset : offset + size], "little")
    value = old
    while value == old:
        value = random.choice((
            random.choice(EDGES), -random.choice(EDGES), random.randrange(80),
            old + random.choice((-128, -8, -1, 1, 8, 128, CHUNK)),
            old ^ 1 << random.randrange(8 * size), random.getrandbits(8 * size),
        )) % (1 << 8 * size)  # fmt: skip
    data[offset : offset + size] = value.to_bytes(size, "little")


def _entry_size(entry):
    if isinstance(entry, Patch):
        return 8 + len(entry.data)
    header = 64 if entry.kind == 3 else 56
    return header + sum(len(record) + len(more) for record, more in entry.records.values())


class Forger:
    """Holds a closed rig's live metadata. A parent is found by the old hash that it contains."""

    def __init__(self, rig):
        self.rig = rig
        self.targets = [target for target in survey(rig) if target.kind not in DATA]
        self.original = {t: rig.drive.read(t.copies[0], BLOCK) for t in self.targets}
        with rig.reader() as image:
            self.commit, self.entries = image.commit, image.pending
            self.spill_addresses = image.superblock.spill_addresses
            self.state_area = image.superblock.state_area
            self.names = BlockNames(image.keys, image.superblock.version)
            self.hashes = {block.addresses[0]: block.hash for block in image.blocks()}
        self.blocks = {}

    def forge(self, random, kinds):
        """Changes one field of each kind, on the drive."""
        self.blocks = dict(self.original)
        for kind in kinds:
            offset, size = random.choice(FIELDS[kind])
            if kind in IN_STATE:
                self._edit_state(random, offset, size)
            elif kind in ("patch", "change"):
                self._edit_list(random, kind, offset, size)
            else:
                self._edit(random, random.choice(self._of_kind(kind)), offset, size)
        self._store()

    def overwrite(self, kind, data):
        """Sets the start of the one block of that kind, on the drive."""
        self.blocks = dict(self.original)
        (target,) = self._of_kind(kind)
        self._replace(target, data + self.blocks[target][len(data) :])
        self._store()

    def _store(self):
        for target, data in self.blocks.items():
            for copy in target.copies if data != self.original[target] else ():
                self.rig.drive.write(copy, data)

    def _of_kind(self, kind):
        return [target for target in self.targets if target.kind == kind]

    def _at(self, addresses):
        return next(t for t in self.targets if t.copies[0] // BLOCK in addresses)

    def _edit(self, random, target, offset, size):
        data = bytearray(self.blocks[target])
        mutate(random, data, offset, min(size, BLOCK - offset))
        self._replace(target, bytes(data))

    def _edit_state(self, random, offset, size):
        index, offset = divmod(offset, BLOCK)
        slots = [self.state_area.addresses(1 + index, slot)[0] for slot in (0, 1)]
        self._edit(random, self._at(slots), offset, size)

    def _edit_list(self, random, kind, offset, size):
        position, starts = self.commit.list_start, []
        for entry in self.entries:
            if isinstance(entry, Patch) == (kind == "patch"):
                starts.append(position)
            position += _entry_size(entry)
        chunk, offset = divmod(random.choice(starts) + offset, CHUNK)
        if chunk == self.commit.list_end // CHUNK:
            self._edit(random, *self._of_kind("commit"), 512 + offset, size)
        else:
            self._edit(random, self._at(self.spill_addresses(chunk)), 512 + offset, size)

    def _keys(self):
        return Keys(self.rig.key, self.blocks[self._of_kind("super")[0]][48:80])

    def _replace(self, target, data):
        old, self.blocks[target] = self.blocks[target], data
        if target.kind == "commit":
            self.blocks[target] = bytes(sign_commit(data, self._keys().derive("commit")))
            return
        if target.kind == "super":
            data = data[:4032] + self._keys().mac("superblock", data[:4032])
            self.blocks[target] = data + hashlib.sha256(data).digest()
            names = old[4064:], self.blocks[target][4064:]
        else:
            address = target.copies[0] // BLOCK
            names = [self.names.name(block, address, self.hashes[address]) for block in (old, data)]
        for parent in self.targets:
            if names[0] in self.blocks[parent]:
                self._replace(parent, self.blocks[parent].replace(*names))
                return
