// SPDX-License-Identifier: GPL-2.0
/* The pending list's ring and chains, against an array of the newest records. */

#include <kunit/test.h>
#include <linux/prandom.h>

#include "../../metadata/log/list.h"

struct fixture {
	struct sbx_list list;
	struct sbx_chain chain;
	u64 position[SBX_MAX_FLAKES];	/* of each flake's newest change, + 1 */
	struct sbx_disk_record newest[SBX_MAX_FLAKES];
	struct sbx_disk_record found[SBX_MAX_FLAKES];
	struct rnd_state random;
};

static int set_up(struct kunit *test)
{
	struct fixture *f = kunit_kzalloc(test, sizeof(*f), GFP_KERNEL);

	if (!f)
		return -ENOMEM;
	test->priv = f;
	prandom_seed_state(&f->random, 1);
	return sbx_list_init(&f->list, SBX_MIN_SPILL);
}

static void tear_down(struct kunit *test)
{
	struct fixture *f = test->priv;

	if (f)
		sbx_list_exit(&f->list);
}

static void append(struct fixture *f, unsigned int first, unsigned int count)
{
	struct sbx_disk_change change = {
		.type = count % 2 ? SBX_ENTRY_SLOTTED : SBX_ENTRY_NUGGET,
		.first = first,
		.count = count,
	};
	u32 bytes = count * sizeof(struct sbx_disk_record);
	u64 position = f->list.end;

	prandom_bytes_state(&f->random, &f->newest[first], bytes);
	sbx_list_append(&f->list, &change, sbx_change_header(change.type));
	sbx_list_append(&f->list, &f->newest[first], bytes);
	sbx_chain_add(&f->list, &f->chain, position, sbx_mask_range(first, count));
	while (count--)
		f->position[first + count] = position + 1;
}

static void check(struct kunit *test, struct fixture *f)
{
	struct sbx_search search;

	sbx_search_start(&search, &f->chain, sbx_mask_below(SBX_MAX_FLAKES));
	while (sbx_search_next(&f->list, &search))
		sbx_search_records(&f->list, &search, f->found);
	for (unsigned int flake = 0; flake < SBX_MAX_FLAKES; flake++) {
		bool listed = f->position[flake] > f->list.start;

		KUNIT_ASSERT_EQ(test, sbx_mask_test(search.wanted, flake), !listed);
		if (listed)
			KUNIT_ASSERT_MEMEQ(test, &f->found[flake], &f->newest[flake],
					   sizeof(f->found[flake]));
	}
}

static void searches_find_the_newest_records(struct kunit *test)
{
	struct fixture *f = test->priv;
	u64 fold = 0;

	/* Far enough to wrap the ring, and to pass positions that need more than 32 bits. */
	f->list.start = U32_MAX - 7 - 2 * f->list.capacity;
	f->list.end = f->list.start;
	for (unsigned int step = 0; step < 6000; step++) {
		unsigned int first = prandom_u32_state(&f->random) % SBX_MAX_FLAKES;
		unsigned int most = step % 50 ? 1 : SBX_MAX_FLAKES - first;

		if (sbx_list_room(&f->list) < 2 * SBX_BLOCK_SIZE)
			f->list.start = fold;
		if (f->list.end - f->list.start < f->list.capacity * 7 / 8)
			fold = f->list.end;
		append(f, first, 1 + prandom_u32_state(&f->random) % most);
		if (step % 7 == 0)
			check(test, f);
	}
	KUNIT_EXPECT_GT(test, f->list.start, (u64)U32_MAX);
}

static void a_hot_flake_does_not_lengthen_the_chain(struct kunit *test)
{
	struct fixture *f = test->priv;

	append(f, 0, SBX_MAX_FLAKES);
	for (unsigned int step = 0; step < 1000; step++) {
		append(f, 5, 1);
		KUNIT_ASSERT_LE(test, f->chain.length, 2 * SBX_MAX_FLAKES);
	}
	check(test, f);
}

static void expect_record(struct kunit *test, u64 before, const struct sbx_disk_record *record)
{
	struct fixture *f = test->priv;
	struct sbx_search search;

	sbx_search_start(&search, &f->chain, sbx_mask_range(5, 1));
	search.before = before;
	KUNIT_ASSERT_TRUE(test, sbx_search_next(&f->list, &search));
	sbx_search_records(&f->list, &search, f->found);
	KUNIT_EXPECT_MEMEQ(test, &f->found[5], record, sizeof(*record));
}

static void pruning_keeps_the_records_of_both_commits(struct kunit *test)
{
	struct fixture *f = test->priv;
	u64 *ends[] = { &f->list.durable, &f->list.closed, &f->list.end };
	struct sbx_disk_record records[ARRAY_SIZE(ends)];

	append(f, 0, SBX_MAX_FLAKES);
	for (unsigned int age = 0; age < ARRAY_SIZE(ends); age++) {
		for (unsigned int step = 0; step < 300; step++)
			append(f, 5, 1);
		records[age] = f->newest[5];
		f->list.closed = age ? f->list.closed : f->list.end;
		*ends[age] = f->list.end;
	}
	KUNIT_EXPECT_LE(test, f->chain.length, 2 * SBX_MAX_FLAKES);
	for (unsigned int age = 0; age < ARRAY_SIZE(ends); age++)
		expect_record(test, *ends[age], &records[age]);
	check(test, f);
}

static void the_first_chunk_counts_whole(struct kunit *test)
{
	struct sbx_list *list = &((struct fixture *)test->priv)->list;

	list->start = SBX_LIST_CHUNK + 8;
	list->end = list->start;
	list->reserved = 16;
	KUNIT_EXPECT_EQ(test, sbx_list_room(list), list->capacity - 24);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(searches_find_the_newest_records),
	KUNIT_CASE(a_hot_flake_does_not_lengthen_the_chain),
	KUNIT_CASE(pruning_keeps_the_records_of_both_commits),
	KUNIT_CASE(the_first_chunk_counts_whole),
	{}
};

static struct kunit_suite list_suite = {
	.name = "metadata-list", .init = set_up, .exit = tear_down, .test_cases = cases,
};

kunit_test_suite(list_suite);
