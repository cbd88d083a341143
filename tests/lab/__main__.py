# SPDX-License-Identifier: GPL-2.0
"""Builds dm-strongbox and runs it in guests. See Documentation/testing.md."""

import argparse
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path

from . import cache, console, guests, kunit, lint, product, pytests, results, suite
from .cache import TESTS
from .commands import LabError, note
from .hardware import Emmc
from .machine import Machine

# What `run` returns when the guest, and not the command, is at fault.
FAULT_STATUS = 125


def _options(arguments: argparse.Namespace) -> product.Options:
    return product.Options(keep_going=arguments.keep_going)


def build_command(arguments: argparse.Namespace) -> int:
    options = replace(_options(arguments), kunit=arguments.kunit)
    product.modules(guests.find(arguments.guest), options)
    product.programs(options)
    return 0


def run_command(arguments: argparse.Namespace) -> int:
    words = arguments.command
    with Machine(
        arguments.guest,
        words[0] if len(words) == 1 else shlex.join(words),
        drives=arguments.drive,
        emmc=arguments.emmc and Emmc(arguments.emmc),
        tpm=arguments.tpm,
        memory=arguments.memory,
        scratch=arguments.scratch,
        timeout=arguments.timeout,
        build=_options(arguments),
    ) as machine:
        result = machine.wait(echo=True)
    if not arguments.quiet:
        note(f"--- kernel log\n{console.since_boot(result.console).rstrip()}")
    if result.faults or result.status is None:
        note(result.explain() if arguments.quiet else "\n".join(["--- faults", *result.faults]))
        return FAULT_STATUS
    return result.status


def kunit_command(arguments: argparse.Namespace) -> int:
    outcomes = kunit.run(arguments.guest, glob=arguments.glob, verbose=arguments.verbose)
    print(results.failures(outcomes), end="")
    return results.conclude(outcomes)


def test_command(arguments: argparse.Namespace) -> int:
    words, paths = [], []
    for word in arguments.pytest:
        path = Path(word.partition("::")[0]).resolve()
        if path.exists() and TESTS in path.parents:
            paths.append(path)
            words.append(f"{path}{''.join(word.partition('::')[1:])}")
        else:
            words.append(word)
    on_host = arguments.guest == "host" or any(p.is_relative_to(TESTS / "host") for p in paths)
    if not paths:
        words.append(str(TESTS / ("host" if on_host else "guest")))
    if arguments.slow:
        words.append("--lab-slow")

    if on_host:
        outcomes = pytests.on_host(words, _options(arguments), echo=True)
    else:
        outcomes = pytests.in_guest(arguments.guest, words, _options(arguments), echo=True)
    # pytest has shown the failures that it lived to see.
    print(results.failures([outcome for outcome in outcomes if not outcome.shown]), end="")
    return results.conclude(outcomes)


def lint_command(arguments: argparse.Namespace) -> int:
    return results.conclude(suite.run_jobs(suite.lint_jobs(arguments.check)))


def suite_command(arguments: argparse.Namespace) -> int:
    return suite.run(everything=arguments.all, only=re.compile(arguments.only))


def demo_command(_: argparse.Namespace) -> int:
    build = product.Options(extras=False)
    with Machine("uml", "bash tests/demo/demo.sh", build=build) as machine:
        result = machine.wait(echo=True).check()
    return result.status or 0


def clean_command(_: argparse.Namespace) -> int:
    cache.clean()
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="lab", description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)

    def verb(name: str, text: str, *, choose_guest: bool = False) -> argparse.ArgumentParser:
        command = verbs.add_parser(name, help=text, description=text, allow_abbrev=False)
        if choose_guest:
            command.add_argument("--guest", default="uml", help=", ".join(guests.GUESTS))
            command.add_argument(
                "--keep-going",
                action="store_true",
                help="use the last good build of what fails to compile, or go without",
            )
        return command

    build = verb("build", "build the module, the tool and the test programs", choose_guest=True)
    build.add_argument("--kunit", action="store_true", help="link the KUnit suites in")
    build.set_defaults(action=build_command)

    run = verb("run", "run a shell command in a guest", choose_guest=True)
    run.add_argument("--drive", type=Path, action="append", default=[], help="an image file")
    run.add_argument("--emmc", type=Path, help="an eMMC's image, created if missing")
    run.add_argument("--tpm", type=Path, help="a TPM's state directory, created if missing")
    run.add_argument("--scratch", type=Path, help="the directory to share as $SCRATCH")
    run.add_argument("--memory", type=int, metavar="MIB")
    run.add_argument("--timeout", type=float, default=300, metavar="SECONDS")
    run.add_argument("-q", "--quiet", action="store_true", help="leave out the kernel's log")
    run.add_argument("command", nargs="+")
    run.set_defaults(action=run_command)

    unit = verb("kunit", "run the KUnit suites")
    unit.add_argument("--guest", default="uml", help=", ".join(guests.GUESTS))
    unit.add_argument("-v", "--verbose", action="store_true", help="show the kernel's log")
    unit.add_argument("glob", nargs="?", default="", help="SUITE or SUITE.CASE, with wildcards")
    unit.set_defaults(action=kunit_command)

    test = verb("test", "run pytest, which takes any other arguments", choose_guest=True)
    test.add_argument("--slow", action="store_true", help="include tests marked slow")
    test.set_defaults(action=test_command)

    linters = verb("lint", "run the linters")
    linters.add_argument("check", nargs="*", help=", ".join(lint.CHECKS))
    linters.set_defaults(action=lint_command)

    whole = verb("suite", "run the linters and the tests, as make test does")
    whole.add_argument("--all", action="store_true", help="as make test-all does")
    whole.add_argument("--only", default="", metavar="REGEX", help="the jobs with such a title")
    whole.set_defaults(action=suite_command)

    verb("demo", "run the demonstration").set_defaults(action=demo_command)
    verb("clean", "remove this checkout's builds from the cache").set_defaults(action=clean_command)
    return parser


def main() -> int:
    parser = _parser()
    arguments, rest = parser.parse_known_args()
    if rest and arguments.verb != "test":
        parser.error(f"unrecognized arguments: {shlex.join(rest)}")
    arguments.pytest = rest
    try:
        status: int = arguments.action(arguments)
    except LabError as error:
        note(f"lab: {error}")
        return FAULT_STATUS
    except KeyboardInterrupt:
        return 130
    return status


if __name__ == "__main__":
    sys.exit(main())
