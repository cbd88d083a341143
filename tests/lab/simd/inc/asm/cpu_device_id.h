/* SPDX-License-Identifier: GPL-2.0 */
/* User-Mode Linux has CPU features, but no table of models. */
#include <linux/mod_devicetable.h>
#include <asm/cpufeature.h>

#define X86_MATCH_FEATURE(f, ...) { .feature = f }
#define X86_MATCH_VFM(...) { .feature = 0 }

static inline bool x86_match_cpu(const struct x86_cpu_id *id)
{
	return id->feature && boot_cpu_has(id->feature);
}
