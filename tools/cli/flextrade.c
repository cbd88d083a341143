// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <stdlib.h>

#include "cli/flextrade.h"
#include "core/base/error.h"

static const struct {
	unsigned int flag;
	const char *name;
	const char *meaning;
} known_cautions[] = {
	{ SBX_FEW_ROUNDS, "reduced rounds",
	  "No practical attack is known, but the margin against one is thinner." },
	{ SBX_128_BIT, "128-bit", "It claims 128 bits of security, where others claim 256." },
	{ SBX_LITTLE_STUDY, "little studied", "It has had far less analysis than ChaCha or AES." },
	{ SBX_LEAKS_TIMING, "timing", "Its running time or memory accesses depend on secrets." },
};

char *print_score(char text[SCORE_TEXT], unsigned int score)
{
	snprintf(text, SCORE_TEXT, "%g", score / 100.0);
	return text;
}

bool parse_score(const char *text, unsigned int *score)
{
	unsigned int weight;

	if (!isdigit((unsigned char)*text))
		return false;
	for (*score = 0; isdigit((unsigned char)*text) && *score < 100000; text++)
		*score = *score * 10 + (*text - '0') * 100;
	if (*text == '.' && text[1]) {
		for (text++, weight = 10; weight && isdigit((unsigned char)*text); weight /= 10)
			*score += (*text++ - '0') * weight;
	}
	return !*text;
}

void output_score(struct json_object *record, const char *name, unsigned int score)
{
	char text[SCORE_TEXT];
	struct json_object *value = json_object_new_double_s(score / 100.0,
							     print_score(text, score));

	if (!value)
		error_fatal(fail_memory());
	facts_add(record, name, value);
}

char *print_cautions(char text[CAUTIONS_TEXT], unsigned int cautions)
{
	size_t i, used = 0;

	text[0] = '\0';
	for (i = 0; i < ARRAY_SIZE(known_cautions) && used < CAUTIONS_TEXT; i++) {
		if (cautions & known_cautions[i].flag)
			used += snprintf(text + used, CAUTIONS_TEXT - used, "%s%s",
					 used ? ", " : "", known_cautions[i].name);
	}
	return text;
}

void explain_cautions(unsigned int cautions)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(known_cautions); i++) {
		if (cautions & known_cautions[i].flag)
			printf("Caution, %s: %s\n", known_cautions[i].name,
			       known_cautions[i].meaning);
	}
}

void output_cautions(struct json_object *record, unsigned int cautions)
{
	struct json_object *list = facts_add(record, "cautions", facts_list());
	size_t i;

	for (i = 0; i < ARRAY_SIZE(known_cautions); i++) {
		if (cautions & known_cautions[i].flag)
			facts_append_text(list, known_cautions[i].name);
	}
}
