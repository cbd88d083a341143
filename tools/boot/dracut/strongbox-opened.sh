#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Keeps dracut's loop going, since a volume that is not the root may lie on RAID or LVM too.
# It gives way in the last turn, or such a volume's absence would end the boot.

[ -e /run/strongbox-opened ] || [ "${main_loop:-0}" -ge "${RDRETRY:-0}" ]
