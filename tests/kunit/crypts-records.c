// SPDX-License-Identifier: GPL-2.0
/* Embeds the known answers as they are published, and parses them. */

#include <linux/kstrtox.h>
#include <linux/string.h>

#include "crypts-records.h"

/* Each file is its name, a NUL, its text and a NUL. An empty name ends the series. */
asm(".pushsection .rodata\n"
	".macro embed name, rest:vararg\n"
	".asciz \"\\name\"\n"
	".incbin \"" SBX_VECTORS "/\\name\\().txt\"\n"
	".byte 0\n"
	".ifnb \\rest\n"
	"embed \\rest\n"
	".endif\n"
	".endm\n"
	"sbx_answer_files:\n"
	"embed chacha8, chacha12, chacha20, salsa20-8, salsa20-12, salsa20-20\n"
	"embed aes128-ctr, aes256-ctr, aes256-xts, aegis256x2, nh, block\n"
	"embed rabbit, sosemanuk, hc128, hc256, freestyle, poly1305, flake\n"
	".byte 0\n"
	".popsection");

void *sbx_test_alloc(struct kunit *test, size_t size)
{
	void *memory = kunit_kzalloc(test, size, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, memory);
	return memory;
}

struct sbx_answers sbx_answers_open(struct kunit *test, const char *file)
{
	const char *name = sbx_answer_files;

	for (;;) {
		const char *text = name + strlen(name) + 1;

		KUNIT_ASSERT_TRUE_MSG(test, *name, "no file %s", file);
		if (!strcmp(name, file))
			return (struct sbx_answers){ .test = test, .file = file, .end = text };
		name = text + strlen(text) + 1;
	}
}

bool sbx_answers_next(struct sbx_answers *answers)
{
	/* The key is every record's first field. */
	answers->start = strstr(answers->end, "\nkey = ");
	if (!answers->start) {
		KUNIT_EXPECT_GT(answers->test, answers->number, 0);
		return false;
	}
	answers->end = strstr(answers->start, "\n\n") ?: answers->start + strlen(answers->start);
	answers->number++;
	return true;
}

u8 *sbx_answer(const struct sbx_answers *answers, const char *name, size_t *len)
{
	struct kunit *test = answers->test;
	const char *hex;
	char prefix[32];
	size_t size;
	u8 *bytes;

	snprintf(prefix, sizeof(prefix), "\n%s =", name);
	hex = strnstr(answers->start, prefix, answers->end - answers->start);
	KUNIT_ASSERT_NOT_NULL_MSG(test, hex, "%s record %u has no %s", answers->file,
				  answers->number, name);
	hex += strlen(prefix);
	hex += *hex == ' ';
	size = strcspn(hex, "\n") / 2;
	bytes = sbx_test_alloc(test, round_up(size ?: 1, 512));
	for (size_t i = 0; i < size; i++) {
		char digits[] = { hex[2 * i], hex[2 * i + 1], 0 };

		KUNIT_ASSERT_EQ(test, kstrtou8(digits, 16, &bytes[i]), 0);
	}
	if (len)
		*len = size;
	return bytes;
}

u32 sbx_answer_number(const struct sbx_answers *answers, const char *name)
{
	size_t len;
	const u8 *bytes = sbx_answer(answers, name, &len);
	u32 number = 0;

	KUNIT_ASSERT_LE(answers->test, len, sizeof(number));
	while (len--)
		number = number << 8 | *bytes++;
	return number;
}

void sbx_answer_expect(const struct sbx_answers *answers, const char *name, const void *actual)
{
	size_t len;
	const u8 *expected = sbx_answer(answers, name, &len);

	KUNIT_EXPECT_EQ_MSG(answers->test, memcmp(actual, expected, len), 0,
			    "%s record %u: wrong %s", answers->file, answers->number, name);
}
