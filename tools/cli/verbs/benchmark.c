// SPDX-License-Identifier: GPL-2.0
/* strongbox benchmark. */
#include <inttypes.h>
#include <unistd.h>

#include "cli/flextrade.h"
#include "cli/verbs.h"
#include "core/base/crypt.h"
#include "core/benchmark.h"
#include "core/volume/plan.h"

#define DEFAULT_SCORE 100

struct survey {
	uint64_t flake_size;
	unsigned int least_score;
	unsigned int only;	/* a crypt's id, or 0 for all */
	struct speed speeds[SBX_NR_CRYPTS];
	size_t count;
};

static struct error *read_request(struct survey *survey, const char *score)
{
	struct error *err = option_size(OPT_FLAKE_SIZE, &survey->flake_size);

	if (err)
		return err;
	err = plan_check_flake_size(survey->flake_size);
	if (err)
		return err;
	if (score && !parse_score(score, &survey->least_score))
		return fail(STATUS_USAGE, "The least trade score is a number such as 0.5 or 1.34.");
	if (option(OPT_CRYPT))
		return find_crypt(option(OPT_CRYPT), &survey->only);
	return NULL;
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

static struct error *measure_all(struct survey *survey)
{
	struct error *err;
	size_t i;
	int fd;

	err = benchmark_open(&fd);
	if (err)
		return err;
	if (!option(OPT_JSON))
		puts("Crypt               Trade  Encrypt MiB/s  Decrypt MiB/s  Driver");

	for (i = 0; !err && i < SBX_NR_CRYPTS; i++) {
		struct speed *speed = &survey->speeds[survey->count];

		if (survey->only && sbx_crypt_list[i].id != survey->only)
			continue;
		survey->count++;
		speed->facts = &sbx_crypt_list[i];
		err = benchmark_measure(fd, survey->flake_size, speed);
		if (!err && !option(OPT_JSON))
			print_speed(speed);
	}
	close(fd);
	return err;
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
	struct json_object *record = facts_record(), *list;
	const struct speed *speed;

	facts_number(record, "flake_size", survey->flake_size);
	output_score(record, "least_trade", survey->least_score);
	facts_text(record, "recommended", best && !survey->only ? best->name : NULL);
	list = facts_add(record, "crypts", facts_list());
	for (speed = survey->speeds; speed < survey->speeds + survey->count; speed++) {
		struct json_object *crypt = facts_append(list, facts_record());

		facts_text(crypt, "name", speed->facts->name);
		output_score(crypt, "trade", sbx_facts_trade_score(speed->facts));
		output_cautions(crypt, speed->facts->cautions);
		facts_flag(crypt, "available", speed->encrypt);
		if (!speed->encrypt)
			continue;
		facts_number(crypt, "encrypt_bytes_per_second", speed->encrypt);
		facts_number(crypt, "decrypt_bytes_per_second", speed->decrypt);
		facts_text(crypt, "driver", speed->driver);
	}
	output_print(record);
	json_object_put(record);
}

static struct error *run_benchmark(char **operands)
{
	struct survey survey = { .flake_size = SBX_BLOCK_SIZE, .least_score = DEFAULT_SCORE };
	struct error *err;

	err = read_request(&survey, operands[0]);
	if (err)
		return err;
	err = measure_all(&survey);
	if (err)
		return err;
	if (option(OPT_JSON))
		print_json(&survey);
	else
		print_advice(&survey);
	return NULL;
}

const struct verb verb_benchmark = {
	.name = "benchmark",
	.operands = "[SCORE]",
	.most = 1,
	.summary = "find the fastest crypt with at least this trade score (1)",
	.options = OPTIONS(OPT_CRYPT, OPT_FLAKE_SIZE, OPT_JSON),
	.run = run_benchmark,
};
