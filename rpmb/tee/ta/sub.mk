# SPDX-License-Identifier: GPL-2.0

global-incdirs-y += .
srcs-y += entry.c slots.c
