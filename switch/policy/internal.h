/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of policy/ share. policy.h says what protects it. */
#ifndef SBX_POLICY_INTERNAL_H
#define SBX_POLICY_INTERNAL_H

#include "policy.h"

struct sbx_pin_range {
	u64 first;	/* flakes */
	u64 end;
	u8 crypt;
};

struct sbx_pins {
	unsigned int count;
	struct sbx_pin_range pin[];	/* in order, and apart */
};

struct sbx_policy {
	const struct sbx_table *table;

	const struct sbx_keys *keys;
	struct sbx_cipher *cipher[SBX_MAX_REGIONS];

	spinlock_t lock;			/* held to change these two, and for the status */
	struct sbx_disk_policy published;	/* its jobs' progress is out of date */
	struct sbx_pins *pins;
};

/* NULL if there is no memory. */
struct sbx_pins *sbx_pins_load(const struct sbx_table *table, const struct sbx_meta *meta);
int sbx_pins_save(const struct sbx_table *table, const struct sbx_pins *pins,
		  const struct sbx_disk_policy *next);
/* The first pin that ends after @flake, or NULL. Never sleeps. */
const struct sbx_pin_range *sbx_pin_from(const struct sbx_pins *pins, u64 flake);

#endif
