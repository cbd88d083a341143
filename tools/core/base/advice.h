/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Commands that a message advises. Each must work as printed, so no message spells one
 * out by itself. tests/host/test_advice.py finds every call of advise(), and fails unless
 * some test runs its command, with follow() of tests/tool/advice.py.
 */
#ifndef TOOLS_CORE_BASE_ADVICE_H
#define TOOLS_CORE_BASE_ADVICE_H

#include "core/base/error.h"

/*
 * Adds the line "  <purpose>: <command>" to @err, and returns it. NULL stays NULL.
 * @purpose is a literal that starts with "To ", and that no other call has. In @command,
 * operands come before options, and the only conversion is %s: a whole word, which gets
 * quoted for the shell. An option whose value is NULL is left out.
 */
struct error *advise(struct error *err, const char *purpose, const char *command, ...) PRINTF(3);

/*
 * Has advice repeat an option that says where a key is, such as "key-file", if its verb
 * takes that. Both strings must last until advice_forget(). A NULL @value changes nothing.
 */
void advice_repeat(const char *option, const char *value);
void advice_forget(void);
/* @takes says whether the verb at the start of @words has an option. */
void advice_learn_verbs(bool (*takes)(char **words, const char *option));

#endif
