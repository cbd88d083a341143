// SPDX-License-Identifier: GPL-2.0
/* The pool of spares: when one may be lent, and which are taken back. */

#include <kunit/test.h>

#include "../../metadata/place/spares.h"

#define SPARES	16
#define NUGGETS	100

static int set_up(struct kunit *test)
{
	test->priv = kunit_kzalloc(test, sizeof(struct sbx_spares), GFP_KERNEL);
	return test->priv ? sbx_spares_init(test->priv, SPARES, NUGGETS) : -ENOMEM;
}

static void tear_down(struct kunit *test)
{
	if (test->priv)
		sbx_spares_exit(test->priv);
}

static struct sbx_spares *lend_all(struct kunit *test)
{
	struct sbx_spares *spares = test->priv;

	KUNIT_ASSERT_TRUE(test, sbx_spares_link(spares));
	for (u32 nugget = 0; nugget < SPARES; nugget++) {
		KUNIT_ASSERT_EQ(test, sbx_spares_low(spares), nugget == SPARES - 1);
		KUNIT_ASSERT_NOT_NULL(test, sbx_spare_borrow(spares, nugget, 1));
	}
	return spares;
}

static void a_batch_takes_the_coldest(struct kunit *test)
{
	struct sbx_spares *spares = lend_all(test);

	sbx_spare_note_use(spares, sbx_spare_of(spares, 0));
	KUNIT_ASSERT_EQ(test, sbx_spares_plan(spares), SPARES / 4);
	for (u32 nugget = 1; nugget <= SPARES / 4; nugget++)
		KUNIT_EXPECT_PTR_EQ(test, sbx_spares_pick(spares), sbx_spare_of(spares, nugget));
	KUNIT_EXPECT_NULL(test, sbx_spares_pick(spares));
}

static void a_freed_spare_waits_for_its_commit(struct kunit *test)
{
	struct sbx_spares *spares = lend_all(test);
	struct sbx_spare *spare;

	sbx_spares_plan(spares);
	spare = sbx_spares_pick(spares);
	sbx_spare_release(spares, spare, 5);
	KUNIT_EXPECT_NULL(test, sbx_spare_of(spares, 0));
	KUNIT_EXPECT_NULL(test, sbx_spare_borrow(spares, 50, 4));
	KUNIT_EXPECT_PTR_EQ(test, sbx_spare_borrow(spares, 50, 5), spare);
}

/* The eraser and the first write's provisioning may both want the reserve. */
static void a_spare_has_one_holder(struct kunit *test)
{
	struct sbx_spares *spares = test->priv;
	struct sbx_spare *reserve = sbx_reserve_spare(spares);

	KUNIT_ASSERT_TRUE(test, sbx_spares_link(spares));
	KUNIT_ASSERT_TRUE(test, sbx_spare_take_out(reserve));
	KUNIT_EXPECT_FALSE(test, sbx_spare_take_out(reserve));
	KUNIT_EXPECT_NULL(test, sbx_spare_borrow_reserve(spares, 0, 1));
	sbx_spare_put_back(spares, reserve);
	KUNIT_EXPECT_PTR_EQ(test, sbx_spare_borrow_reserve(spares, 0, 1), reserve);
}

static void a_failed_merge_gives_its_turn_away(struct kunit *test)
{
	struct sbx_spares *spares = lend_all(test);
	struct sbx_spare *spare;
	u32 tried = 0;

	sbx_spares_plan(spares);
	for (; (spare = sbx_spares_pick(spares)); tried++) {
		KUNIT_ASSERT_EQ(test, spare->owner, tried);
		sbx_spare_keep(spares, spare, -EIO);
	}
	KUNIT_EXPECT_EQ(test, tried, SPARES);
	KUNIT_EXPECT_EQ(test, sbx_spares_verdict(spares), -EIO);
}

static void invalid_entries_are_refused(struct kunit *test)
{
	struct sbx_disk_spare disk = { .place = cpu_to_le32(NUGGETS + SPARES + 1) };
	struct sbx_spares *spares = test->priv;

	KUNIT_EXPECT_FALSE(test, sbx_spare_decode(spares, 0, &disk));
	disk = (struct sbx_disk_spare){ .owner = cpu_to_le32(NUGGETS + 1) };
	KUNIT_EXPECT_FALSE(test, sbx_spare_decode(spares, 0, &disk));
	disk.owner = cpu_to_le32(NUGGETS);
	KUNIT_EXPECT_FALSE(test, sbx_spare_decode(spares, SPARES, &disk));

	/* One nugget cannot have two. */
	KUNIT_EXPECT_TRUE(test, sbx_spare_decode(spares, 0, &disk));
	KUNIT_EXPECT_TRUE(test, sbx_spare_decode(spares, 1, &disk));
	KUNIT_EXPECT_FALSE(test, sbx_spares_link(spares));
}

static struct kunit_case cases[] = {
	KUNIT_CASE(a_batch_takes_the_coldest),
	KUNIT_CASE(a_freed_spare_waits_for_its_commit),
	KUNIT_CASE(a_spare_has_one_holder),
	KUNIT_CASE(a_failed_merge_gives_its_turn_away),
	KUNIT_CASE(invalid_entries_are_refused),
	{}
};

static struct kunit_suite spares_suite = {
	.name = "metadata-spares", .init = set_up, .exit = tear_down, .test_cases = cases,
};

kunit_test_suite(spares_suite);
