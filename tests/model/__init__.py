# SPDX-License-Identifier: GPL-2.0
"""Models of the design, with no module: `python3 -m model` in tests/ prints their figures."""
