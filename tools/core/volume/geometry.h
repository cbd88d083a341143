/* SPDX-License-Identifier: GPL-2.0 */
/* How a volume lies on its drive's physical blocks, which a power cut may tear as a whole. */
#ifndef TOOLS_CORE_VOLUME_GEOMETRY_H
#define TOOLS_CORE_VOLUME_GEOMETRY_H

#include "core/volume/volume.h"

/* What to add to a new volume's offset, so that its blocks start physical ones. In bytes. */
unsigned int geometry_shift(const struct drive *drive);
/* Refuses a drive on which the module could not reach a volume at @volume's offset. */
struct error *geometry_check(const struct volume *volume);
/* Warns if a write to one flake puts others at risk. */
void geometry_warn(const struct volume *volume);

#endif
