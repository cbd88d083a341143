# SPDX-License-Identifier: GPL-2.0
"""Prints the cost of scattered overwrites by free slots, and checks the crash rule in full."""

from . import crash, load

print("GiB  free slots  blocks a write  writes a commit")
for gib, spares, spill in ((1, 32, 256), (4, 128, 1024), (16, 160, 1024), (64, 640, 1024)):
    for free_slots in range(5):
        blocks, writes = load.simulate(gib * 2048, free_slots, spares, spill, 200_000)
        print(f"{gib:3} {free_slots:11} {blocks:15.2f} {writes:16.0f}")
print(f"The crash rule holds in all {crash.explore(crash.Rules())} states.")
