// SPDX-License-Identifier: GPL-2.0
/* strongbox benchmark. The module does the timing; see crypts/flake/benchmark.c. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/flextrade.h"
#include "cli/verbs.h"
#include "core/base/crypt.h"
#include "core/base/error.h"
#include "metadata/disk/format.h"
#include "metadata/disk/refusal.h"

#define PARAMETER	"/sys/module/dm_strongbox/parameters/benchmark"
#define DEFAULT_SCORE	100

/* In bytes a second: both 0 if the running kernel lacks the crypt. */
struct speed {
	const struct sbx_crypt_facts *facts;
	uint64_t encrypt, decrypt;
	char driver[160];
};

struct survey {
	uint64_t flake_size;
	unsigned int least_score;
	unsigned int only;	/* a crypt's id, or 0 for all */
	struct speed speeds[SBX_NR_CRYPTS];
	size_t count;
};

static int read_request(struct survey *survey, const char *score)
{
	int status = option_size(OPT_FLAKE_SIZE, &survey->flake_size);

	if (status)
		return status;
	if (!is_power_of_two(survey->flake_size) || survey->flake_size < SECTOR_SIZE ||
	    survey->flake_size > SBX_BLOCK_SIZE)
		return fail(STATUS_USAGE, "--flake-size takes 512, 1024, 2048 or 4096.");
	if (score && !parse_score(score, &survey->least_score))
		return fail(STATUS_USAGE, "The least trade score is a number such as 0.5 or 1.34.");
	return option(OPT_CRYPT) ? find_crypt(option(OPT_CRYPT), &survey->only) : 0;
}

static int measure(int fd, uint64_t flake_size, struct speed *speed)
{
	const char *name = speed->facts->name;
	char text[512];
	ssize_t length = snprintf(text, sizeof(text), "%s %" PRIu64, name, flake_size);

	if (pwrite(fd, text, length, 0) < 0) {
		if (errno == SBX_ENOCRYPT || errno == SBX_ETOONEW)
			return 0;
		if (errno == ERANGE)
			return fail(STATUS_USAGE, "The kernel's clock is too coarse to time %s.",
				    name);
		return fail_errno(errno, "Cannot time %s", name);
	}
	length = pread(fd, text, sizeof(text) - 1, 0);
	if (length < 0)
		return fail_errno(errno, "Cannot read " PARAMETER);
	text[length] = '\0';
	if (strncmp(text, name, strlen(name)) ||
	    sscanf(text + strlen(name),
		   " flake_size=%*u encrypt=%" SCNu64 " decrypt=%" SCNu64 " driver=%159s",
		   &speed->encrypt, &speed->decrypt, speed->driver) != 3)
		return fail(STATUS_USAGE, "The module gave no result for %s.", name);
	return 0;
}

static void print_speed(const struct speed *speed)
{
	char score[SCORE_TEXT];

	printf("%-18s  %5s  ", speed->facts->name,
	       print_score(score, sbx_facts_trade_score(speed->facts)));
	if (speed->encrypt)
		printf("%13.1f  %13.1f  %s\n", (double)speed->encrypt / MIB,
		       (double)speed->decrypt / MIB, speed->driver);
	else
		puts("not in this kernel");
	fflush(stdout);
}

static int measure_all(struct survey *survey)
{
	int status = 0, fd = open(PARAMETER, O_RDWR | O_CLOEXEC);
	size_t i;

	if (fd < 0 && errno == ENOENT)
		return fail(STATUS_USAGE, "The module is not loaded. Try `modprobe dm-strongbox`.");
	if (fd < 0)
		return fail_errno(errno, "Cannot open " PARAMETER);
	/* The module keeps one result, and two runs would slow each other. */
	if (flock(fd, LOCK_EX))
		status = fail_errno(errno, "Cannot lock " PARAMETER);
	else if (!option(OPT_JSON))
		puts("Crypt               Trade  Encrypt MiB/s  Decrypt MiB/s  Driver");

	for (i = 0; !status && i < SBX_NR_CRYPTS; i++) {
		struct speed *speed = &survey->speeds[survey->count];

		if (survey->only && sbx_crypt_list[i].id != survey->only)
			continue;
		survey->count++;
		speed->facts = &sbx_crypt_list[i];
		status = measure(fd, survey->flake_size, speed);
		if (!status && !option(OPT_JSON))
			print_speed(speed);
	}
	close(fd);
	return status;
}

static double round_trip_time(const struct speed *speed)
{
	return 1.0 / speed->encrypt + 1.0 / speed->decrypt;
}

/* NULL if no crypt that was measured reaches the score. */
static const struct sbx_crypt_facts *recommend(const struct survey *survey)
{
	const struct speed *speed, *best = NULL;

	for (speed = survey->speeds; speed < survey->speeds + survey->count; speed++) {
		if (!speed->encrypt || sbx_facts_trade_score(speed->facts) < survey->least_score)
			continue;
		if (!best || round_trip_time(speed) < round_trip_time(best))
			best = speed;
	}
	return best ? best->facts : NULL;
}

static void print_advice(const struct survey *survey)
{
	const struct sbx_crypt_facts *best = recommend(survey);
	char score[SCORE_TEXT];

	print_score(score, survey->least_score);
	printf("\nOne CPU, %" PRIu64 "-byte flakes, tags included, no drive.\n", survey->flake_size);
	if (survey->only)
		return;
	if (!best) {
		printf("No crypt here has a trade score of %s or more.\n", score);
		return;
	}
	printf("The fastest with a trade score of %s or more is %s.\n", score, best->name);
	explain_cautions(best->cautions);
}

static void print_json(const struct survey *survey)
{
	const struct sbx_crypt_facts *best = recommend(survey);
	struct json_object *record = output_record(), *list;
	const struct speed *speed;

	output_number(record, "flake_size", survey->flake_size);
	output_score(record, "least_trade", survey->least_score);
	output_text(record, "recommended", best && !survey->only ? best->name : NULL);
	list = output_add(record, "crypts", output_list());
	for (speed = survey->speeds; speed < survey->speeds + survey->count; speed++) {
		struct json_object *crypt = output_append(list, output_record());

		output_text(crypt, "name", speed->facts->name);
		output_score(crypt, "trade", sbx_facts_trade_score(speed->facts));
		output_cautions(crypt, speed->facts->cautions);
		output_flag(crypt, "available", speed->encrypt);
		if (!speed->encrypt)
			continue;
		output_number(crypt, "encrypt_bytes_per_second", speed->encrypt);
		output_number(crypt, "decrypt_bytes_per_second", speed->decrypt);
		output_text(crypt, "driver", speed->driver);
	}
	output_print(record);
	json_object_put(record);
}

static int run(char **operands)
{
	struct survey survey = { .flake_size = SBX_BLOCK_SIZE, .least_score = DEFAULT_SCORE };
	int status = read_request(&survey, operands[0]) ?: measure_all(&survey);

	if (status)
		return status;
	if (option(OPT_JSON))
		print_json(&survey);
	else
		print_advice(&survey);
	return 0;
}

const struct verb verb_benchmark = {
	.name = "benchmark",
	.operands = "[SCORE]",
	.most = 1,
	.summary = "find the fastest crypt with at least this trade score (1)",
	.options = OPTIONS(OPT_CRYPT, OPT_FLAKE_SIZE, OPT_JSON),
	.run = run,
};
