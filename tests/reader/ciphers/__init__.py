# SPDX-License-Identifier: GPL-2.0
"""The ciphers, one family to a file."""
