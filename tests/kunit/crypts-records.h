/* SPDX-License-Identifier: GPL-2.0 */
/* Reads the records of tests/vectors/. Anything malformed ends the test. */
#ifndef SBX_CRYPTS_RECORDS_H
#define SBX_CRYPTS_RECORDS_H

#include <kunit/test.h>

/* Defined in assembly, in crypts-records.c. */
extern const char sbx_answer_files[];

struct sbx_answers {
	struct kunit *test;
	const char *file;
	const char *start, *end;	/* of the current record */
	unsigned int number;		/* from 1 */
};

/* Starts before the first record of <@file>.txt. */
struct sbx_answers sbx_answers_open(struct kunit *test, const char *file);
/* False after the last record. A file with none fails the test. */
bool sbx_answers_next(struct sbx_answers *answers);

/* A field's bytes, followed by zeros up to a multiple of 512. @len may be NULL. */
u8 *sbx_answer(const struct sbx_answers *answers, const char *name, size_t *len);
u32 sbx_answer_number(const struct sbx_answers *answers, const char *name);
/* Expects @actual to start with the field's bytes. */
void sbx_answer_expect(const struct sbx_answers *answers, const char *name, const void *actual);

/* Zeroed memory that lasts as long as the test. */
void *sbx_test_alloc(struct kunit *test, size_t size);

#endif
