// SPDX-License-Identifier: GPL-2.0
/* strongbox crypts. It needs neither the module nor root. */
#include <stdio.h>

#include "cli/flextrade.h"
#include "cli/verbs.h"
#include "core/base/crypt.h"
#include "metadata/disk/format.h"

#define ROW "%-18s  %6s  %13s  %9s  %5s%s%s\n"

static void print_table(void)
{
	char scores[4][SCORE_TEXT], cautions[CAUTIONS_TEXT];
	size_t i;

	printf(ROW, "Crypt", "Rounds", "Randomization", "Expansion", "Trade", "  ", "Cautions");
	for (i = 0; i < SBX_NR_CRYPTS; i++) {
		const struct sbx_crypt_facts *facts = &sbx_crypt_list[i];

		printf(ROW, facts->name, print_score(scores[0], facts->rounds),
		       print_score(scores[1], facts->randomization),
		       print_score(scores[2], sbx_facts_expansion_score(facts)),
		       print_score(scores[3], sbx_facts_trade_score(facts)),
		       facts->cautions ? "  " : "", print_cautions(cautions, facts->cautions));
	}
	puts("\nRounds rank a crypt within its own family, and trade adds randomization to that.");
	puts("Expansion is 1 if a crypt needs no extra space. No score measures security.");
	printf("The default on this CPU is %s.\n\n", default_crypt());
	explain_cautions(~0U);
}

static void print_json(void)
{
	struct json_object *record = facts_record(), *list;
	size_t i;

	facts_text(record, "default", default_crypt());
	list = facts_add(record, "crypts", facts_list());
	for (i = 0; i < SBX_NR_CRYPTS; i++) {
		const struct sbx_crypt_facts *facts = &sbx_crypt_list[i];
		struct json_object *crypt = facts_append(list, facts_record());

		facts_text(crypt, "name", facts->name);
		facts_number(crypt, "id", facts->id);
		output_score(crypt, "rounds", facts->rounds);
		output_score(crypt, "randomization", facts->randomization);
		output_score(crypt, "expansion", sbx_facts_expansion_score(facts));
		output_score(crypt, "trade", sbx_facts_trade_score(facts));
		facts_number(crypt, "expansion_bytes",
			     sbx_facts_expansion(facts, SBX_MAX_FLAKE_SHIFT));
		output_cautions(crypt, facts->cautions);
	}
	output_print(record);
	json_object_put(record);
}

static struct error *run_crypts(char **operands __attribute__((unused)))
{
	if (option(OPT_JSON))
		print_json();
	else
		print_table();
	return NULL;
}

const struct verb verb_crypts = {
	.name = "crypts",
	.operands = "",
	.summary = "list the crypts, with their FlexTrade scores",
	.options = OPTIONS(OPT_JSON),
	.run = run_crypts,
};
