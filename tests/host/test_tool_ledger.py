# SPDX-License-Identifier: GPL-2.0
"""What the machine remembers, as seen through `export` of volumes with no counter."""

import json
import os
import shutil
import stat
from pathlib import Path

import pytest
from tool import CHEAP, dump, make_volume, poke, refused, sparse, strongbox


@pytest.fixture
def image(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("STRONGBOXTAB", str(tmp_path / "tab"))
    return make_volume(sparse(tmp_path / "image", 8 << 20), "--size", "64K")


def reads(image: Path, *options: str) -> str:
    return strongbox("export", image, "-", *options).stderr


def refuses(image: Path, message: str) -> str:
    return refused(7, message, "export", image, "-")


def test_a_note_is_private_and_holds_no_secret(image: Path, machine_state: Path) -> None:
    (note,) = machine_state.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (machine_state, note)] == [0o700, 0o600]
    facts = dump(image)
    assert note.name == f"{facts['uuid']}.{facts['commit']['binding']['id']}"
    kept = json.loads(note.read_text())
    assert set(kept) == {
        *("uuid", "state", "counter", "counter_drive", "counter_start", "version"),
        *("path", "drive", "unique", "start", "replaces"),
    }
    assert (kept["state"], kept["counter"], kept["path"]) == ("live", "none", str(image))


def test_a_volume_that_nothing_names_a_counter_for_is_refused(
    image: Path, machine_state: Path
) -> None:
    reads(image)
    shutil.rmtree(machine_state)
    assert "says that it is none" in refuses(image, "does not know the volume")
    reads(image, "--counter", "none")
    assert not machine_state.exists()


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("same_uuid", [True, False])
def test_another_volume_in_the_drives_place_is_refused(
    image: Path, tmp_path: Path, known: bool, same_uuid: bool
) -> None:
    other, options = sparse(tmp_path / "other", 8 << 20), ["--counter", "none", "--size", "64K"]
    options += ["--uuid", dump(image)["uuid"]] if same_uuid else []
    env = os.environ | ({} if known else {"STRONGBOX_STATE": str(tmp_path / "elsewhere")})
    strongbox("format", other, *CHEAP, *options, env=env)
    poke(image, 0, other.read_bytes())
    refuses(image, "does not hold the volume that this machine last had there")


@pytest.mark.parametrize("verb", ["erase", "format"])
def test_an_image_with_no_counter_is_refused_after_its_end(image: Path, verb: str) -> None:
    old = image.read_bytes()
    strongbox(verb, image, *((*CHEAP, "--counter", "none") if verb == "format" else ()))
    poke(image, 0, old)
    refuses(image, "has retired")


def test_an_entry_for_a_volume_with_no_counter_lets_no_other_image_in(
    image: Path, tmp_path: Path
) -> None:
    scratch = make_volume(sparse(tmp_path / "scratch", 8 << 20), "--size", "64K", "--label", "tmp")
    (tmp_path / "tab").write_text("scratch LABEL=tmp none counter=none")
    old = scratch.read_bytes()
    poke(image, 0, old)
    refuses(image, "does not hold the volume")
    make_volume(scratch, "--size", "64K")
    reads(scratch)
    poke(scratch, 0, old)
    refuses(scratch, "has retired")


def test_a_header_backup_undoes_the_erase_of_a_volume_with_no_counter(image: Path) -> None:
    strongbox("header", "backup", image, image.with_name("header"))
    strongbox("erase", image)
    strongbox("header", "restore", image, image.with_name("header"))
    reads(image)


def test_a_new_file_under_the_name_of_one_that_was_moved_retires_nothing(image: Path) -> None:
    kept = image.rename(image.with_name("kept"))
    make_volume(sparse(image))
    reads(kept)


def test_reformats_do_not_pile_up_notes(image: Path, machine_state: Path) -> None:
    for _ in range(4):
        make_volume(image)
    states = sorted(json.loads(note.read_text())["state"] for note in machine_state.iterdir())
    assert states == ["live", "retired"]


def test_any_path_comes_back_from_a_note(tmp_path: Path) -> None:
    image = sparse(tmp_path / os.fsdecode(b'a "b"\\\n\xff'), 8 << 20)
    words = ("--counter", "none", "--size", "64K", *CHEAP)
    strongbox("format", image, *words, errors="replace")
    # A new inode, so that only the path is left to go by.
    Path(shutil.copy(image, tmp_path / "new")).rename(image)
    old = image.read_bytes()
    strongbox("erase", image, errors="replace")
    poke(image, 0, old)
    refused(7, "has retired", "export", image, "-", errors="replace")


@pytest.mark.parametrize("content", ["", "{", "[]", '{"state": "live"}', '{"uuid": 1}', "\0" * 99])
def test_a_bad_note_is_named_and_vouches_for_nothing(
    image: Path, machine_state: Path, content: str
) -> None:
    (note,) = machine_state.iterdir()
    note.write_text(content)
    refuses(image, f"{note} is no note")
    reads(image, "--counter", "none")


def test_notes_that_others_can_write_are_not_believed(image: Path, machine_state: Path) -> None:
    machine_state.chmod(0o777)
    refuses(image, "others can write to it")


def test_format_prints_json(tmp_path: Path) -> None:
    image = sparse(tmp_path / 'a "b"')
    words = ("--counter", "none", "--size", "1M", "--json", "--verbose", *CHEAP)
    facts = json.loads(strongbox("format", image, *words).stdout)
    assert facts.pop("crypt") in ("aegis256x2", "chacha12-nh")
    uuid = dump(image)["uuid"]
    assert facts == {"device": str(image), "uuid": uuid, "counter": "none", "sectors": 2048}
