/* SPDX-License-Identifier: GPL-2.0 */
/* Starts and stops a shrinker, which only newer kernels allocate themselves. Both may sleep. */
#ifndef SBX_SHRINKER_H
#define SBX_SHRINKER_H

#include <linux/mm.h>
#include <linux/slab.h>

typedef unsigned long sbx_shrinker_hook(struct shrinker *shrinker, struct shrink_control *control);

/* NULL if there is no memory. */
static inline struct shrinker *sbx_shrinker_start(sbx_shrinker_hook *count, sbx_shrinker_hook *scan)
{
#ifdef SBX_HAVE_SHRINKER_ALLOC
	struct shrinker *shrinker = shrinker_alloc(0, "dm-strongbox");
#else
	struct shrinker *shrinker = kzalloc(sizeof(*shrinker), GFP_KERNEL);
#endif

	if (!shrinker)
		return NULL;
	shrinker->count_objects = count;
	shrinker->scan_objects = scan;
	shrinker->seeks = DEFAULT_SEEKS;
#ifdef SBX_HAVE_SHRINKER_ALLOC
	shrinker_register(shrinker);
#else
	if (register_shrinker(shrinker, "dm-strongbox")) {
		kfree(shrinker);
		return NULL;
	}
#endif
	return shrinker;
}

static inline void sbx_shrinker_stop(struct shrinker *shrinker)
{
#ifdef SBX_HAVE_SHRINKER_ALLOC
	shrinker_free(shrinker);
#else
	unregister_shrinker(shrinker);
	kfree(shrinker);
#endif
}

#endif
