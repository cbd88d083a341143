/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The RPMB's requests, on an open chip. Given a @key, a call believes only what
 * the chip has signed for that very request. With NULL it believes anything.
 * Reads are tried again, and a blank chip or another key must show each time.
 */
#ifndef TOOLS_COUNTERS_FRAMES_H
#define TOOLS_COUNTERS_FRAMES_H

#include "counters/chip.h"

enum chip_key_state {
	CHIP_UNKNOWN,		/* after a failure */
	CHIP_BLANK,
	CHIP_PROGRAMMED,	/* with some key; none was given to compare */
	CHIP_FOREIGN,
	CHIP_OURS,
};

struct chip_state {
	enum chip_key_state key;
	uint32_t writes;
	bool expired;
};

struct error *chip_examine(const struct chip *chip, const uint8_t *key, struct chip_state *state);
/* The same, but a blank chip or another key is a failure. */
struct error *chip_count_writes(const struct chip *chip, const uint8_t *key,
				struct chip_state *state);
struct error *chip_read(const struct chip *chip, const uint8_t *key, uint16_t block,
			struct sbx_counter_record *data);
/* Gives CAUSE_FOREIGN if OP-TEE keeps its storage on a chip that has a key. */
struct error *chip_need_no_optee(const struct chip *chip);

/*
 * These two give no error, since a chip may report a failure and yet obey. Read
 * afterwards. A write happens only if the chip's count is still @writes.
 */
void chip_write(const struct chip *chip, const uint8_t *key, uint32_t writes, uint16_t block,
		const struct sbx_counter_record *data);
void chip_program(const struct chip *chip, const uint8_t *key);

#endif
