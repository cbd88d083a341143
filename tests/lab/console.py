# SPDX-License-Identifier: GPL-2.0
"""Finding the kernel's complaints in its log."""

import bisect
import re

_STAMP = re.compile(r"^\[ *\d+\.\d+\] ?", re.MULTILINE)
_REPORT = re.compile(
    r"""^(?:WARNING:|BUG[: ]|kernel\ BUG|Oops|Internal\ error:|Kernel\ panic|UBSAN:|ODEBUG:
    |general\ protection|Unable\ to\ handle\ kernel|watchdog:\ BUG|lab:\ fault:
    |INFO:\ (?:task\ .*\ blocked|trying\ to\ register)|rcu:\ INFO:.*stall
    |kmemleak:\ \d+\ new).*""",
    re.MULTILINE | re.VERBOSE,
)


def plain(log: str) -> str:
    return _STAMP.sub("", log.replace("\r", ""))


def reports(log: str) -> list[str]:
    """The first line of each warning, oops, hung task, or lockdep, KASAN or kmemleak report."""
    return _REPORT.findall(plain(log))


def since_boot(log: str) -> str:
    """Leaves out the kernel's start."""
    start = re.search(r"^.*Run \S+ as init process(?:\n.*\]   .*)*\n", log, re.MULTILINE)
    return log[start.end() :] if start else log


def excerpt(log: str, lines: int = 120) -> str:
    """The first report and what led to it, or else the log's end."""
    every = log.splitlines()
    first = next((number for number, line in enumerate(every) if reports(line)), None)
    if first is None:
        return "\n".join(since_boot(log).splitlines()[-lines:])
    return "\n".join(every[max(first - 10, 0) :][:lines])


def name_addresses(leaks: str, kallsyms: str) -> str:
    """Names the functions in a leak report, which was made after their module had left."""
    rows = (line.split() for line in kallsyms.splitlines())
    symbols = sorted((int(row[0], 16), row[2]) for row in rows)

    def name(match: re.Match[str]) -> str:
        address = int(match[0], 16)
        index = bisect.bisect(symbols, (address, "")) - 1
        if not 0 <= index < len(symbols) - 1:
            return match[0]
        return f"{symbols[index][1]}+{address - symbols[index][0]:#x} [dm_strongbox]"

    return re.sub(r"0x[0-9a-f]{8,16}$", name, leaks, flags=re.MULTILINE)
