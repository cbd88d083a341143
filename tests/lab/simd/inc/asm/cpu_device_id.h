/* SPDX-License-Identifier: GPL-2.0 */
/* User-Mode Linux has CPU features, but no table of models. */
#include <linux/mod_devicetable.h>
#define X86_MATCH_FEATURE(f, d) { .feature = f }
#define X86_MATCH_VFM(v, d) { .feature = 0 }
#define x86_match_cpu(t) ((t)->feature && boot_cpu_has((t)->feature))
