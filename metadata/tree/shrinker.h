/* SPDX-License-Identifier: GPL-2.0 */
/* A shrinker, which older kernels have their user embed and newer ones allocate. May sleep. */
#ifndef SBX_SHRINKER_H
#define SBX_SHRINKER_H

#include <linux/mm.h>

struct sbx_shrinker {
	struct shrinker *started;
#ifndef SBX_HAVE_SHRINKER_ALLOC
	struct shrinker embedded;
#endif
};

typedef unsigned long sbx_shrinker_hook(struct shrinker *shrinker, struct shrink_control *control);

#ifdef SBX_HAVE_SHRINKER_ALLOC

static inline struct sbx_shrinker *sbx_shrinker_of(struct shrinker *shrinker)
{
	return shrinker->private_data;
}

static inline int sbx_shrinker_start(struct sbx_shrinker *own, sbx_shrinker_hook *count,
				     sbx_shrinker_hook *scan)
{
	own->started = shrinker_alloc(0, "dm-strongbox");
	if (!own->started)
		return -ENOMEM;
	own->started->count_objects = count;
	own->started->scan_objects = scan;
	own->started->private_data = own;
	shrinker_register(own->started);
	return 0;
}

static inline void sbx_shrinker_stop(struct sbx_shrinker *own)
{
	shrinker_free(own->started);
}

#else

static inline struct sbx_shrinker *sbx_shrinker_of(struct shrinker *shrinker)
{
	return container_of(shrinker, struct sbx_shrinker, embedded);
}

static inline int sbx_shrinker_start(struct sbx_shrinker *own, sbx_shrinker_hook *count,
				     sbx_shrinker_hook *scan)
{
	int r;

	own->embedded.count_objects = count;
	own->embedded.scan_objects = scan;
	own->embedded.seeks = DEFAULT_SEEKS;
	r = register_shrinker(&own->embedded, "dm-strongbox");
	if (!r)
		own->started = &own->embedded;
	return r;
}

static inline void sbx_shrinker_stop(struct sbx_shrinker *own)
{
	if (own->started)
		unregister_shrinker(own->started);
}

#endif

#endif
