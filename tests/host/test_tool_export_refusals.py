# SPDX-License-Identifier: GPL-2.0
"""What `strongbox export` refuses. tests/guest/test_tool_export.py has the volumes with data."""

import resource
from pathlib import Path

import pytest
from tool import MIB, digest, dump, make_volume, on_terminal, refused, run, sparse, strongbox


@pytest.fixture
def image(tmp_path: Path) -> Path:
    return make_volume(sparse(tmp_path / "image"))


def test_a_new_volume_is_one_hole(image: Path, tmp_path: Path) -> None:
    assert "holds all" in strongbox("-v", "export", image, tmp_path / "plain").stdout
    plain = (tmp_path / "plain").stat()
    assert (plain.st_size, plain.st_blocks) == (dump(image)["sectors"] * 512, 0)


def test_nothing_is_overwritten(image: Path, tmp_path: Path) -> None:
    before = digest(image)
    (tmp_path / "link").symlink_to(tmp_path / "elsewhere")
    for name in (image, tmp_path / "link", tmp_path, "/dev/null"):
        refused(5, "overwrites nothing", "-q", "export", image, name, stdin="")
    assert "itself" in run("sh", "-c", 'strongbox export "$0" - 1<>"$0"', image, status=1).stderr
    assert digest(image) == before
    assert not (tmp_path / "elsewhere").exists()


def test_a_terminal_gets_no_plaintext(image: Path) -> None:
    status, screen = on_terminal(("export", image, "-"), [])
    assert (status, "is a terminal" in screen) == (1, True)


def test_a_refusal_leaves_no_file(image: Path, tmp_path: Path) -> None:
    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))

    plain = tmp_path / "plain"
    refused(2, "No key slot takes", "export", image, plain, stdin="wrong")
    refused(1, "File too large", "export", image, plain, preexec_fn=limit)
    refused(7, "--ignore-counter", "export", image, plain, "--counter", f"dev:0:{tmp_path}/absent")
    assert not plain.exists()
