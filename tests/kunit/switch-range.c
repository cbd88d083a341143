// SPDX-License-Identifier: GPL-2.0
/* Range locks, against the rule: one is held exactly when no earlier one conflicts with it. */

#include <kunit/test.h>
#include <linux/prandom.h>

#include "../../switch/io/range.h"

#define HOLDERS 24

struct holder {
	struct sbx_range range;
	unsigned int asked;	/* when, or 0 if it is idle */
	unsigned int grants;
};

static void count_grant(struct sbx_range *range)
{
	container_of(range, struct holder, range)->grants++;
}

static bool holder_must_wait(const struct holder *holders, const struct holder *holder)
{
	const struct sbx_range *ours = &holder->range;

	for (const struct holder *other = holders; other < holders + HOLDERS; other++)
		if (other->asked && other->asked < holder->asked &&
		    other->range.first <= ours->last && ours->first <= other->range.last &&
		    !(other->range.shared && ours->shared))
			return true;
	return false;
}

static void locks_are_granted_in_order(struct kunit *test)
{
	struct holder *holders = kunit_kcalloc(test, HOLDERS, sizeof(*holders), GFP_KERNEL);
	struct sbx_ranges ranges;
	struct rnd_state random;
	unsigned int waits = 0;

	KUNIT_ASSERT_NOT_NULL(test, holders);
	sbx_ranges_init(&ranges);
	prandom_seed_state(&random, 1);
	for (unsigned int step = 1; step < 4000; step++) {
		u32 bits = prandom_u32_state(&random);
		struct holder *holder = &holders[(bits >> 16) % HOLDERS];

		if (!holder->asked) {
			holder->range.first = U32_MAX - 32ULL + bits % 64;
			holder->range.last = holder->range.first + (bits >> 6) % 8;
			holder->range.shared = bits & BIT(9);
			holder->range.granted = count_grant;
			holder->asked = step;
			holder->grants = sbx_range_lock(&ranges, &holder->range);
			waits += !holder->grants;
		} else if (holder->grants) {
			sbx_range_unlock(&ranges, &holder->range);
			holder->asked = 0;
		}
		for (holder = holders; holder < holders + HOLDERS; holder++) {
			bool held = holder->asked && !holder_must_wait(holders, holder);

			KUNIT_ASSERT_EQ(test, holder->range.held, held);
			if (holder->asked)
				KUNIT_ASSERT_EQ(test, holder->grants, held);
		}
	}
	KUNIT_EXPECT_GT(test, waits, 100);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(locks_are_granted_in_order),
	{}
};

static struct kunit_suite range_suite = { .name = "switch-range", .test_cases = cases };

kunit_test_suite(range_suite);
