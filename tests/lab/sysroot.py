# SPDX-License-Identifier: GPL-2.0
"""Debian packages unpacked in the cache by a private apt, which needs no root."""

import shutil
from collections.abc import Callable
from pathlib import Path

from . import packages
from .cache import cached
from .commands import LabError, progress, run

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# Debian 12's packages still have /bin and /lib as directories.
_EXTRACT = 'dpkg-deb --fsys-tarfile "$0" | tar -x --keep-directory-symlink --no-same-owner'


def source(suite: str = packages.RELEASE) -> str:
    """The line for sources.list, with the mirror that the host uses."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    if not (mirrors := run(query).split()):
        raise LabError("apt knows no Debian mirror; run apt-get update")
    return f"deb [signed-by={_KEYRING}] {mirrors[0]} {suite} main"


def _apt(state: Path, lines: list[str], architecture: str) -> list[str]:
    """The command for an apt that knows these sources and no others."""
    for name in ("lists/partial", "archives/partial", "empty"):
        (state / name).mkdir(parents=True)
    (state / "status").touch()
    (state / "sources.list").write_text("".join(f"{line}\n" for line in lines))
    settings = {
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": state / "empty",
        "Dir::Etc::Preferences": state / "status",
        "Dir::Etc::PreferencesParts": state / "empty",
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "Acquire::Languages": "none",
        "Acquire::Retries": "3",
        "Debug::NoLocking": "true",
    }
    # The host's proxy settings apply, but not its hooks, which act on the host's own cache.
    hooks = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
    (state / "apt.conf").write_text("".join(f"#clear APT::Update::{hook};\n" for hook in hooks))
    apt = ["apt-get", "-qq", "-c", str(state / "apt.conf")]
    apt += [f"-o{name}={value}" for name, value in settings.items()]
    run([*apt, "update", "--error-on=any"])
    return apt


def fetch_sources(directory: Path, names: str) -> None:
    """Unpacks and patches each source package, in a directory of its name."""
    state = directory / "apt"
    apt = _apt(state, [source().replace("deb", "deb-src", 1)], "amd64")
    run([*apt, "source", "--download-only", "--only-source", *names.split()], cwd=state)
    for name in names.split():
        run(["dpkg-source", "--no-copy", "-x", next(state.glob(f"{name}_*.dsc")), directory / name])
    shutil.rmtree(state)


def _download(state: Path, names: list[str], architecture: str, release: str) -> list[Path]:
    suites = {release, *(name.partition("/")[2] for name in names if "/" in name)}
    apt = _apt(state, [source(suite) for suite in suites], architecture)
    # A backport may need its dependencies from backports too.
    apt += [f"--target-release={suite}" for suite in suites - {release}]
    run([*apt, "install", "--download-only", "--no-install-recommends", *names])
    return sorted((state / "archives").glob("*.deb"))


def _register(archive: Path, root: Path) -> None:
    """Enters a package in dpkg's database as installed, with no list of its files."""
    database = root / "var/lib/dpkg"
    for name in ("info", "updates"):
        (database / name).mkdir(parents=True, exist_ok=True)
    with (database / "status").open("a") as status:
        status.write(f"{run(['dpkg-deb', '--field', archive])}Status: install ok installed\n\n")
    (database / "info" / f"{archive.name.partition('_')[0]}.list").touch()


def unpack(
    name: str,
    names: str,
    architecture: str = "amd64",
    finish: Callable[[Path], None] | None = None,
    release: str = packages.RELEASE,
    *,
    registered: bool = False,
) -> Path:
    """Returns a root that holds the packages and all they depend on. No package script runs.

    If they are `registered`, dpkg can install more packages in that root.
    """
    packages.install(packages.UNPACK)

    def fill(root: Path) -> None:
        with progress(f"Fetching {name} from Debian {release} (once)"):
            for merged in ("bin", "sbin", "lib", "lib64"):
                (root / "usr" / merged).mkdir(parents=True)
                (root / merged).symlink_to(f"usr/{merged}")
            for mount_point in ("dev", "mnt", "proc", "run", "sys", "tmp", "var/tmp"):
                (root / mount_point).mkdir(parents=True)
            for archive in _download(root / "apt", names.split(), architecture, release):
                run(["bash", "-o", "pipefail", "-c", _EXTRACT, archive], cwd=root)
                if registered:
                    _register(archive, root)
            shutil.rmtree(root / "apt")
            if finish:
                finish(root)

    return cached(name, f"{release} {architecture} {names}", fill)


def program(root: Path, name: str) -> list[str]:
    """The command that runs an unpacked program on its own C library."""
    libraries = root / "usr/lib/x86_64-linux-gnu"
    loader = libraries / "ld-linux-x86-64.so.2"
    return [str(loader), "--library-path", str(libraries), str(root / "usr/bin" / name)]
