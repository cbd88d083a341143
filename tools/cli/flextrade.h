/* SPDX-License-Identifier: GPL-2.0 */
/* FlexTrade scores and cautions, for people and as JSON. Scores are in hundredths. */
#ifndef TOOLS_CLI_FLEXTRADE_H
#define TOOLS_CLI_FLEXTRADE_H

#include "cli/output.h"
#include "crypts/list.h"

#define SCORE_TEXT 16
/* With no trailing zeros, as in "1", "0.5" and "1.34". */
char *print_score(char text[SCORE_TEXT], unsigned int score);
/* Digits, with at most two after the point. */
bool parse_score(const char *text, unsigned int *score);
void output_score(struct json_object *record, const char *name, unsigned int score);

#define CAUTIONS_TEXT 80
/* The cautions' names with commas between, or an empty string. */
char *print_cautions(char text[CAUTIONS_TEXT], unsigned int cautions);
/* A line on stdout for each. */
void explain_cautions(unsigned int cautions);
void output_cautions(struct json_object *record, unsigned int cautions);

#endif
