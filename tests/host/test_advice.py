# SPDX-License-Identifier: GPL-2.0
"""No advice in the tool's source goes unrun. The tests that run it call follow()."""

import ast
import re
from collections import Counter
from pathlib import Path

from tool import make_volume, refused, run, sparse, strongbox
from tool.advice import advised, follow

TOP = Path(__file__).parents[2]
STRING = r'"(?:\\.|[^"\\\n])*"'
# Comments and characters are matched too, so that a quote in one starts nothing.
TOKEN = re.compile(rf"/\*.*?\*/|'(?:\\.|[^'\\])+'|((?:{STRING}\s*)+)", re.DOTALL)
PURPOSE = r'"(To [^"]+)",\s*'
PROGRAMS = (
    "cryptsetup|dmsetup|modprobe|losetup|keyctl|chattr|chmod|umount|wipefs|systemctl|udevadm|"
    r"systemd-\w+|update-initramfs|tpm2_\w+|head|dd|lvchange|lvconvert"
)
# These name a verb, and advise nothing.
NOT_ADVICE = re.compile(r"Usage: |`strongbox %s`|`strongbox VERB --help`|format version")


def sources() -> dict[str, str]:
    paths = sorted((TOP / "tools").rglob("*.[ch]"))
    return {str(path.relative_to(TOP)): path.read_text() for path in paths}


def literals(code: str) -> list[str]:
    found = (match[1] for match in TOKEN.finditer(code) if match[1])
    return ["".join(piece[1:-1] for piece in re.findall(STRING, text)) for text in found]


def purposes_followed() -> set[str]:
    calls = (
        node
        for path in (TOP / "tests").rglob("test_*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "").startswith("follow")
    )
    return {ast.literal_eval(call.args[1]) for call in calls if len(call.args) > 1}


def test_some_test_follows_each_piece_of_advice() -> None:
    code = "".join(text for name, text in sources().items() if "base/advice." not in name)
    purposes = re.findall(rf"\badvise\([^;]*?{PURPOSE}\"", code)
    assert len(purposes) == len(re.findall(r"\badvise\(", code))
    assert [purpose for purpose, count in Counter(purposes).items() if count > 1] == []
    assert set(purposes) == purposes_followed()


def test_no_message_spells_out_a_command_by_itself() -> None:
    verbs = set(re.findall(r"^  (\w+) ", strongbox("--help").stdout, re.MULTILINE))
    command = re.compile(
        rf"strongbox (?:{'|'.join(verbs)}|%s|-)(?!\.)|`(?:{PROGRAMS})\b|"
        rf"\b(?:{PROGRAMS}) (?:-|%s|/)|`(?:{'|'.join(verbs)}) -"
    )
    strays = []
    for name, code in sources().items():
        for text in literals(re.sub(rf"{PURPOSE}(?:{STRING},?\s*)+", "", code)):
            for words in re.findall(r"`(strongbox [a-z ]*--help)`", text):
                run(*words.split())
            rest = re.sub(r"`strongbox [a-z ]*--help`", "", text)
            if command.search(rest) and not NOT_ADVICE.search(rest):
                strays.append(f"{name}: {text}")
    assert not strays, "\n".join(strays)


def test_any_path_stays_one_word(tmp_path: Path) -> None:
    for name in ("it's $(touch pwned) *", "-x", "line\nbreak\x1b\\'", "Größe"):
        image = make_volume(sparse(tmp_path / name))
        strongbox("header", "backup", image, tmp_path / "BACKUP")
        with image.open("r+b") as file:
            file.write(bytes(32768))
        said = refused(8, "are damaged", "key", "test", "--", name, cwd=tmp_path)
        assert advised(said, "To restore your header BACKUP").isprintable()
        follow(said, "To restore your header BACKUP", cwd=tmp_path)
        strongbox("key", "test", image)
        (tmp_path / "BACKUP").unlink()
    assert not (tmp_path / "pwned").exists()
