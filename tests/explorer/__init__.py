# SPDX-License-Identifier: GPL-2.0
"""The power-cut explorer. It runs in a guest; README.md describes it."""
