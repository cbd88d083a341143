// SPDX-License-Identifier: GPL-2.0
/* Sets of flakes, against the definitions, for every range. */

#include <kunit/test.h>

#include "../../dm-strongbox.h"

static void check_range(struct kunit *test, unsigned int first, unsigned int count)
{
	struct sbx_mask mask = sbx_mask_range(first, count), built = {};
	unsigned int flake;

	for (flake = first; flake < first + count; flake++)
		sbx_mask_set(&built, flake);
	KUNIT_ASSERT_MEMEQ(test, &mask, &built, sizeof(mask));
	KUNIT_ASSERT_EQ(test, sbx_mask_weight(mask), count);
	KUNIT_ASSERT_EQ(test, sbx_mask_run(mask, first), count);
	KUNIT_ASSERT_EQ(test, sbx_mask_next(mask, 0), count ? first : SBX_MAX_FLAKES);
	KUNIT_ASSERT_EQ(test, sbx_mask_next(mask, first + count), SBX_MAX_FLAKES);
	KUNIT_ASSERT_EQ(test, sbx_mask_end(mask), count ? first + count : 0);
}

static void every_range(struct kunit *test)
{
	for (unsigned int first = 0; first <= SBX_MAX_FLAKES; first++)
		for (unsigned int count = 0; first + count <= SBX_MAX_FLAKES; count++)
			check_range(test, first, count);
}

static void the_disk_order_is_little_endian(struct kunit *test)
{
	static const u8 bytes[16] __aligned(8) = { [0] = 0x01, [8] = 0x02, [15] = 0x80 };
	struct sbx_mask mask = sbx_mask_from_disk((const __le64 *)bytes);
	__le64 back[2];

	for (unsigned int flake = 0; flake < SBX_MAX_FLAKES; flake++)
		KUNIT_EXPECT_EQ(test, sbx_mask_test(mask, flake),
				flake == 0 || flake == 65 || flake == 127);
	sbx_mask_to_disk(back, mask);
	KUNIT_EXPECT_MEMEQ(test, back, bytes, sizeof(bytes));
}

static struct kunit_case cases[] = {
	KUNIT_CASE(every_range),
	KUNIT_CASE(the_disk_order_is_little_endian),
	{}
};

static struct kunit_suite masks_suite = { .name = "core-masks", .test_cases = cases };

kunit_test_suite(masks_suite);
