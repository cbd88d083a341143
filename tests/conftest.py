# SPDX-License-Identifier: GPL-2.0
"""Brings in the lab's hooks for every test."""

pytest_plugins = ["lab.plugin"]
