# SPDX-License-Identifier: GPL-2.0
"""The scripts of Documentation/embedded.md, and a root in which to run them."""

import re
import shutil
from pathlib import Path

from . import run

PAGE = Path(__file__).parents[2] / "Documentation/embedded.md"


def scripts() -> dict[str, str]:
    """By the path that the first line of each gives."""
    blocks = re.findall(r"^```sh\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    return {block.split()[1]: block for block in blocks}


def install_scripts(root: Path, **settings: object) -> None:
    """Replaces the values of these settings, and changes nothing else."""
    (root / "etc/unit").mkdir(parents=True, exist_ok=True)
    for path, text in scripts().items():
        for name, value in settings.items():
            text = re.sub(rf"^{name}=.*", f"{name}={value}", text, flags=re.MULTILINE)
        (root / path[1:]).write_text(text)


def make_root(root: Path, *programs: str) -> Path:
    """It has toybox, these programs, the libraries that they need, and strongbox-min."""
    for name in ("bin", "dev", "sys", "proc", "run", "keys", "data", "plain"):
        (root / name).mkdir(parents=True)
    paths = [shutil.which(program) or program for program in ("toybox", *programs)]
    for library in set(re.findall(r"(/\S+) \(0x", run("ldd", *paths).stdout)):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])
    for path in (*paths, shutil.which("strongbox-min") or "strongbox-min"):
        shutil.copy(path, root / "bin")
    for applet in run("toybox").stdout.split():
        if not (root / "bin" / applet).exists():
            (root / "bin" / applet).symlink_to("toybox")
    return root
