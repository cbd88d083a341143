/* SPDX-License-Identifier: GPL-2.0 */
/* What a drive held before format: filesystems, partition tables, other volumes. */
#ifndef TOOLS_CORE_VOLUME_SIGNATURES_H
#define TOOLS_CORE_VOLUME_SIGNATURES_H

#include "core/volume/drive.h"

/* Names each in a warning. */
struct error *signatures_report(const struct drive *drive);
/*
 * A superblock can outlive its volume. So before writing where key slots were,
 * refuse a drive that has since become something else, unless @force is set.
 */
struct error *signatures_protect(const struct drive *drive, bool force);
/* Whether that would refuse it. */
bool signatures_are_foreign(const struct drive *drive);
/* Zeroes their magic numbers, wherever on the drive those lie. */
struct error *signatures_zero(const struct drive *drive);

#endif
