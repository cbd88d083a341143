/* SPDX-License-Identifier: GPL-2.0 */
/* What a drive held before format: filesystems, partition tables, other volumes. */
#ifndef TOOLS_CORE_VOLUME_SIGNATURES_H
#define TOOLS_CORE_VOLUME_SIGNATURES_H

#include "core/volume/drive.h"

/* Names each in a warning. */
int signatures_report(const struct drive *drive);
/*
 * A superblock can outlive its volume. So before writing where key slots were,
 * refuse a drive that has since become something else, unless --force is given.
 */
int signatures_protect(const struct drive *drive);
/* Zeroes their magic numbers, wherever on the drive those lie. */
int signatures_wipe(const struct drive *drive);

#endif
