# SPDX-License-Identifier: GPL-2.0
"""Faults built into a copy of the module: the explorer finds each, and so do its assertions."""

import re
import shlex
import shutil

import pytest

import lab
from lab import cache, commands, guests, product

pytestmark = pytest.mark.slow

BROKEN = r"explorer\.checks\.Broken"
RAW = "-m explorer --states 6000 raw"
SHRINK = "-m explorer --states 3000 --format 2 shrink"
KEYCOUNT = "sbx_keycount_draw(&sbx_module_history, record.keycount, sizeof(record.keycount));"
COUNTING = "{ static u64 count; count++; memcpy(record.keycount, &count, sizeof(count)); }"


def clones(blind_check):
    """Leaves one of the two pad checks out, so that the other must find the fault alone."""
    program = (
        "from explorer import clones, pads\n"
        f"pads.Pads.{blind_check} = lambda *_: None\n"
        "clones.diverge(512)"
    )
    return f"-c {shlex.quote(program)}"


# The file, its text, what replaces that, Python's arguments, and what it must report.
MUTANTS = {
    "no-preflush": (
        "metadata/drive/transfer.c", "blkdev_issue_flush(drive->bdev);", "0;",
        RAW, BROKEN,
    ),
    "no-fua": (
        "metadata/log/ring.c", "REQ_OP_WRITE | REQ_FUA,", "REQ_OP_WRITE,",
        RAW, BROKEN,
    ),
    "place-reused-before-its-commit": (
        "metadata/place/nugget.c", "recoverable[place] = recoverable_at(epochs, nugget, durable,",
        "recoverable[place] = recoverable_at(epochs, nugget, &(struct sbx_placement){},",
        RAW, BROKEN,
    ),
    "place-reused-during-its-commit": (
        "metadata/place/nugget.c", "? &nugget->closed : &nugget->durable;",
        "? &nugget->closed : &nugget->closed;",
        RAW, BROKEN,
    ),
    "spare-reused-during-its-commit": (
        "metadata/place/spares.c", "spare->freed > durable", "spare->freed > durable + 1",
        RAW, BROKEN,
    ),
    "commit-ignores-writes-in-place": (
        "metadata/place/choose.c", "if (in_place[i])", "if (in_place[i] && false)",
        RAW, BROKEN,
    ),
    "no-flush-after-two-copies": (
        "metadata/log/ring.c", " || sbx_drive_flush(drive) ||", " ||",
        RAW, BROKEN,
    ),
    "unknown-slot-taken-for-free": (
        "metadata/place/slots.c", "shuffle->unmapped = shuffle->on ? written : SBX_NO_FLAKES;", "",
        RAW, BROKEN,
    ),
    "user-fua-ignored": (
        "switch/io/submit.c", "(bio->bi_opf & REQ_FUA)", "false",
        RAW, "neither as last flushed",
    ),
    "counter-not-durable": (
        "rpmb/device.c", "REQ_OP_WRITE | REQ_FUA", "REQ_OP_WRITE",
        RAW, "the open fails",
    ),
    "fill-skips-nuggets": (
        "switch/jobs/fill.c", "&policy.mirror_next, nugget + 1)",
        "&policy.mirror_next, min(nugget + 2, end))",
        "-m explorer --states 2520 mirror", BROKEN,
    ),
    "shrink-keeps-the-tail": (
        "switch/models/shrink.c", "r = sbx_discard_tail(parts->io, sectors >> shift);",
        "r = sbx_discard_tail(parts->io, (sectors >> shift) + 1);",
        SHRINK, "neither as last flushed",
    ),
    "cut-keeps-old-homes": (
        "metadata/tree/draft.c", "while (prune && ++child", "while (false && ++child",
        SHRINK, BROKEN,
    ),
    "surplus-erased-before-its-commit": (
        "switch/jobs/shrink.c", "\tr = sbx_meta_fold(jobs->table->meta);\n\tshrink->is_vacant",
        "\tr = 0;\n\tshrink->is_vacant",
        SHRINK, BROKEN,
    ),
    "keycounts-count-up-seen-on-the-drive": (
        "crypts/flake/pass.c", KEYCOUNT, COUNTING, clones("add_records"), "second ciphertext",
    ),
    "keycounts-count-up-seen-in-records": (
        "crypts/flake/pass.c", KEYCOUNT, COUNTING, clones("add_writes"), "one secret with two tags",
    ),
}  # fmt: skip


# These write where recovery could return, in a way that the module can see for itself.
ASSERTED = (
    "place-reused-before-its-commit",
    "spare-reused-during-its-commit",
    "commit-ignores-writes-in-place",
)
NO_ASSERTIONS = (
    "metadata/place/choose.c",
    '#include "internal.h"\n',
    '#include "internal.h"\n#undef WARN_ON_ONCE\n#define WARN_ON_ONCE(x) ((void)(x), false)\n',
)


def run_mutant(edits, arguments, scratch):
    make = product.kernel_of(guests.find("uml")).make
    with cache.workspace("mutant") as copy:
        product.copy_sources(copy)
        for path, old, new in edits:
            source = (copy / path).read_text()
            assert source.count(old) == 1, f"{path} has changed, and this mutant must follow it"
            (copy / path).write_text(source.replace(old, new))
        commands.run([*make, f"-j{commands.CORES}", f"M={copy}", "modules"])
        shutil.copy(copy / "dm-strongbox.ko", scratch)
    script = f"""
        set -e
        cp $SCRATCH/dm-strongbox.ko $STRONGBOX_MODULES
        rmmod dm_strongbox
        insmod $STRONGBOX_MODULES/dm-strongbox.ko
        PYTHONPATH=tests python3 {arguments}
    """
    return lab.boot("uml", script, scratch=scratch, timeout=3000)


@pytest.mark.parametrize("name", MUTANTS)
def test_the_explorer_finds(name, tmp_path):
    *edit, arguments, finding = MUTANTS[name]
    result = run_mutant([edit, NO_ASSERTIONS], arguments, tmp_path)
    print(result.output)
    assert result.status == 1
    assert re.search(finding, result.output)


@pytest.mark.parametrize("name", ASSERTED)
def test_an_assertion_finds(name, tmp_path):
    *edit, arguments, _ = MUTANTS[name]
    with pytest.raises(lab.LabError, match=r"WARNING: .*place/choose\.c"):
        run_mutant([edit], arguments, tmp_path)
