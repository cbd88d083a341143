/* SPDX-License-Identifier: GPL-2.0 */
/* Questions to the user, by cryptsetup's rules. */
#ifndef TOOLS_CLI_PROMPT_H
#define TOOLS_CLI_PROMPT_H

#include "cli/requests.h"
#include "core/base/notice.h"

/* Whether somebody is there for a question that the command can do without. */
bool prompt_is_possible(void);
/* States the risk and wants YES, but only on a terminal and without -q. */
struct error *prompt_confirm(const char *format, ...) PRINTF(1);

/* From the terminal with no echo, or else a line of stdin. */
ask_fn prompt_passphrase, prompt_pin;
/* For a new key slot: from a key file or as above, where a terminal asks twice. Never empty. */
struct error *prompt_new_passphrase(struct passphrase *passphrase,
				    const struct key_file_options *from, const char *drive);
/* The same from --new-keyfile. */
ask_fn prompt_added_passphrase;

#endif
