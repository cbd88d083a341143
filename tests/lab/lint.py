# SPDX-License-Identifier: GPL-2.0
"""The linters. Each raises LabError with what it found."""

import shlex
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from . import guests, kernel, layers, packages, product, sysroot, tool_layers
from .cache import CHECKOUT, LAB, TESTS, cached, digest, workspace
from .commands import Command, LabError, progress, run
from .results import FAILED, PASSED, Outcome

_SOURCE_SUFFIXES = (".c", ".h", ".S", ".py", ".sh", ".mk", ".config", ".toml", ".conf")
_SOURCE_NAMES = ("Kbuild", "Kconfig", "Makefile")
_IN_OPTEE = ("rpmb/tee/message.h", "rpmb/tee/ta", "tests/optee")
_USERSPACE = ("tests/tool", "tools", "tests/programs", *_IN_OPTEE)
_TYPED = ("lab", "reader", "explorer", "bench")
# The build that the KUnit suites run in, so that one compilation serves all three.
_STRICT = product.Options(kunit=True, strict=True)
# Advice to use the kernel's own types and helpers, or to rename another library's.
_KERNEL_ONLY = (
    "CAMELCASE,ENOSYS,PREFER_DEFINED_ATTRIBUTE_MACRO,PREFER_FALLTHROUGH,PREFER_KERNEL_TYPES,"
    "SSCANF_TO_KSTRTO,STRCPY,STRNCPY,USE_NEGATIVE_ERRNO,VOLATILE"
)


def _files() -> list[Path]:
    """Relative to the checkout, without hidden directories or what Kbuild generates."""
    paths = (path.relative_to(CHECKOUT) for path in CHECKOUT.rglob("*") if path.is_file())
    return sorted(
        path
        for path in paths
        if not any(part.startswith(".") and part != ".ci" for part in path.parts)
        and not path.name.endswith(".mod.c")
    )


def _head(path: Path) -> list[bytes]:
    with (CHECKOUT / path).open("rb") as file:
        return [file.readline(200) for _ in range(3)]


def _is_shell(path: Path) -> bool:
    first = _head(path)[0].rstrip()
    return path.suffix == ".sh" or (first.startswith(b"#!") and first.endswith(b"sh"))


def _python_tool(name: str) -> Path:
    def create(directory: Path) -> None:
        with progress("Installing ruff and mypy (once)"):
            run(["/usr/bin/python3", "-m", "venv", directory])
            run([directory / "bin/pip", "install", "--quiet", "-r", requirements])

    packages.install(packages.LINT)
    requirements = LAB / "requirements.txt"
    key = requirements.read_text() + run(["/usr/bin/python3", "--version"])
    return cached("venv", key, create) / "bin" / name


def _checkpatch(paths: list[Path], *options: str) -> None:
    """It is slow, so it sees only the files that it has not passed as they are."""
    script: Command = [kernel.source() / "scripts/checkpatch.pl", f"--root={kernel.source()}"]
    settings = CHECKOUT / ".checkpatch.conf"
    sources = {
        digest(script, settings.read_text(), path, (CHECKOUT / path).read_bytes()): CHECKOUT / path
        for path in paths
        if path.suffix in (".c", ".h")
    }
    # checkpatch leaves a cache in its working directory.
    with workspace(f"checkpatch-{digest(options)}") as directory:
        shutil.copy(settings, directory)
        record = directory / "passed"
        passed = record.read_text().split() if record.exists() else []
        if new := [path for key, path in sources.items() if key not in passed]:
            try:
                run([*script, *options, "-f", *new], cwd=directory)
            except LabError as error:
                raise LabError(str(error).replace(f"{CHECKOUT}/", "")) from None
        record.write_text("\n".join(sources))


def _is_userspace(path: Path) -> bool:
    return any(path.is_relative_to(directory) for directory in _USERSPACE)


def checkpatch() -> None:
    shims = Path("switch/compat.h")
    _checkpatch([p for p in _files() if not _is_userspace(p) and p != shims], "--strict")
    # It is there to call old interfaces, which take fewer arguments.
    _checkpatch([shims], "--strict", "--ignore=DEPRECATED_API,MACRO_ARG_UNUSED")


def checkpatch_userspace() -> None:
    _checkpatch([path for path in _files() if _is_userspace(path)], f"--ignore={_KERNEL_ONLY}")


def shellcheck() -> None:
    packages.install(packages.LINT)
    run(["shellcheck", "--format=gcc", *filter(_is_shell, _files())], cwd=CHECKOUT)


def ruff() -> None:
    check = ["check", "--no-cache", "--output-format=concise", "--config", "tests/pyproject.toml"]
    run([_python_tool("ruff"), *check], cwd=CHECKOUT)


def mypy() -> None:
    paths = [path for name in _TYPED for path in (TESTS / name).rglob("*.py")]
    sources = [path.relative_to(TESTS) for path in paths if not path.name.startswith("test_")]
    with workspace("mypy") as directory:
        run([_python_tool("mypy"), f"--cache-dir={directory}", *sources], cwd=TESTS)


def spdx() -> None:
    bare = [
        f"{path}: no SPDX line"
        for path in _files()
        if path.suffix in _SOURCE_SUFFIXES or path.name in _SOURCE_NAMES or _is_shell(path)
        if not any(b"SPDX-License-Identifier: " in line for line in _head(path))
    ]
    if bare:
        raise LabError("\n".join(bare))


def layering() -> None:
    if found := "\n".join([*layers.breaches(CHECKOUT), *tool_layers.breaches(CHECKOUT)]):
        raise LabError(found)


def warnings() -> None:
    product.modules(guests.find("uml"), _STRICT)
    product.programs(_STRICT)


def sparse() -> None:
    checker = sysroot.program(sysroot.unpack("sparse", packages.SPARSE), "sparse")
    product.modules(guests.find("uml"), replace(_STRICT, checker=shlex.join(checker)))


CHECKS: dict[str, Callable[[], None]] = {
    check.__name__.replace("_", "-"): check
    for check in (
        spdx,
        layering,
        shellcheck,
        ruff,
        mypy,
        checkpatch,
        checkpatch_userspace,
        warnings,
        sparse,
    )
}


def check(name: str) -> list[Outcome]:
    if name not in CHECKS:
        raise LabError(f"there is no check {name!r}; choose from {', '.join(CHECKS)}")
    try:
        CHECKS[name]()
    except LabError as error:
        return [Outcome(f"lint {name}", FAILED, str(error))]
    return [Outcome(f"lint {name}", PASSED)]
