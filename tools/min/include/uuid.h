/* SPDX-License-Identifier: GPL-2.0 */
/* What the core calls of libuuid. */
#ifndef TOOLS_MIN_UUID_H
#define TOOLS_MIN_UUID_H

#define UUID_SIZE 16

void uuid_generate_random(unsigned char uuid[UUID_SIZE]);
/* 0 or -1. */
int uuid_parse(const char *text, unsigned char uuid[UUID_SIZE]);
void uuid_unparse_lower(const unsigned char uuid[UUID_SIZE], char *text);

#endif
