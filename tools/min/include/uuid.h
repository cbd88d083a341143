/* SPDX-License-Identifier: GPL-2.0 */
/* What the core calls of libuuid. */
#ifndef TOOLS_MIN_UUID_H
#define TOOLS_MIN_UUID_H

typedef unsigned char uuid_t[16];

void uuid_generate_random(uuid_t uuid);
/* 0 or -1. */
int uuid_parse(const char *text, uuid_t uuid);
void uuid_unparse_lower(const uuid_t uuid, char *text);

#endif
