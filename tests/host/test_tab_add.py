# SPDX-License-Identifier: GPL-2.0
"""strongbox tab add, on image files. tests/guest/test_tab_open.py has drives."""

import os
import resource
import shutil
import subprocess
from pathlib import Path

import pytest
from tool import make_key, make_volume, refused, sparse, strongbox


@pytest.fixture
def tab(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    (tmp_path / "etc").mkdir()
    monkeypatch.setenv("STRONGBOXTAB", str(tmp_path / "etc/tab"))
    return tmp_path / "etc/tab"


@pytest.fixture
def image(tmp_path: Path) -> Path:
    return make_volume(sparse(tmp_path / "image"))


OTHER = b"old /dev/absent none counter=none"


@pytest.mark.parametrize(
    ("before", "joint", "end"),
    [
        (b"", b"", b"\n"),
        (OTHER, b"\n", b"\n"),
        (b"# no newline", b"\n", b"\n"),
        (b"\xef\xbb\xbf", b"\n", b"\n"),
        (b"\xef\xbb\xbf# caf\xe9 100%s\r\n\r\n" + OTHER, b"\r\n", b"\r\n"),
        (OTHER + b"\r\n", b"", b"\r\n"),
    ],
)
def test_the_file_keeps_its_bytes_its_mode_and_its_link(
    tab: Path, image: Path, before: bytes, joint: bytes, end: bytes
) -> None:
    real = tab.with_name("real")
    real.write_bytes(before)
    real.chmod(0o640)
    tab.symlink_to("real")
    line = f"data {image} none counter=none,discard,nofail"
    for news in (line, "has that line already"):
        said = strongbox("tab", "add", "image", "data", "discard,nofail", cwd=image.parent).stderr
        assert news in said
        assert real.read_bytes() == before + joint + line.encode() + end
    assert real.stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir(tab.parent)) == ["real", "tab"]
    assert "good: data" in strongbox("tab", "check", "-v").stdout


@pytest.mark.parametrize(
    "name", ["#a b", '"a"', "'$(x)',%s", "Größe", "\u201ca\u00a0b", "\ufeffa", "-a", "a='b"]
)
def test_odd_names_come_back_as_they_were(tab: Path, tmp_path: Path, name: str) -> None:
    key = make_key(tmp_path / f"{name}\\key")
    image = make_volume(sparse(tmp_path / f"{name}\\040"), "-d", key)
    add = ("tab", "add", f"--key-file={key.name}", "--", image, name, "headless")
    strongbox(*add, cwd=tmp_path)
    assert len(tab.read_text().split()) == 4
    assert tab.stat().st_mode & 0o777 == 0o644
    checked = strongbox("tab", "check", "-v")
    assert (checked.stdout, checked.stderr) == (f"Line 1 is good: {name}.\n", "")


@pytest.mark.parametrize(
    ("before", "words", "status", "message"),
    [
        ("data /dev/absent none counter=none", ["data"], 5, "taken by line 1"),
        ("#\nold {image} none counter=none", ["data"], 5, "Line 2 opens that drive already"),
        ("old LABEL=notes none counter=none", ["data"], 5, "Line 1 opens that drive already"),
        ("typo", ["data"], 1, "line 1 of"),
        ("#\0\n", ["data"], 1, "NUL"),
        ("", ["a\nb"], 1, "A name is plain text"),
        ("", ["data", "nofail\nb /dev/b"], 1, "not plain UTF-8"),
        ("", ["data", "nofail, discard"], 1, "Unknown option"),
        ("", ["data", "counter=none"], 1, "--counter"),
        ("", ["data", "headless"], 1, "no key file and no token"),
        ("", ["data", "--key-file", "-"], 1, "takes the path"),
        ("", ["data", "--counter", "tpm:0x1500000"], 7, "bound to the counter none"),
    ],
)
def test_a_refusal_changes_nothing(
    tab: Path, tmp_path: Path, before: str, words: list[str], status: int, message: str
) -> None:
    image = make_volume(sparse(tmp_path / "image"), "--label", "notes")
    tab.write_text(before.format(image=image))
    refused(status, message, "tab", "add", image, *words)
    assert tab.read_text() == before.format(image=image)


def test_the_drives_word_for_its_counter_is_not_taken(tab: Path, image: Path) -> None:
    shutil.rmtree(os.environ["STRONGBOX_STATE"])
    refused(7, "does not know the volume", "tab", "add", image, "data")
    assert not tab.exists()
    strongbox("tab", "add", image, "data", "--counter", "none")
    assert tab.read_text() == f"data {image} none counter=none\n"


def test_only_a_file_is_replaced(tab: Path, image: Path) -> None:
    os.mkfifo(tab)
    refused(1, "not a regular file", "tab", "add", image, "data")
    assert tab.is_fifo()


def test_a_write_that_is_cut_short_leaves_the_old_file(tab: Path, image: Path) -> None:
    """The limit on a file's size kills the tool in the middle of the new line."""
    tab.write_bytes(OTHER + b"\n")

    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(OTHER) + 10,) * 2)

    add = ["strongbox", "tab", "add", image, "data"]
    assert subprocess.run(add, preexec_fn=limit, capture_output=True, check=False).returncode < 0
    assert tab.read_bytes() == OTHER + b"\n"
    strongbox(*add[1:])
    assert len(tab.read_text().splitlines()) == 2


def test_commands_at_once_lose_no_line(tab: Path, tmp_path: Path) -> None:
    images = [make_volume(sparse(tmp_path / name)) for name in "abcdef"]
    adders = [subprocess.Popen(["strongbox", "tab", "add", each, each.name]) for each in images]
    assert [adder.wait() for adder in adders] == [0] * 6
    assert sorted(line[0] for line in tab.read_text().splitlines()) == list("abcdef")
