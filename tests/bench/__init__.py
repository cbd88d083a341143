# SPDX-License-Identifier: GPL-2.0
"""Benchmarks against dm-crypt. See Documentation/performance.md."""
