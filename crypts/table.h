/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The crypt table. Outside crypts/, a crypt is only its id. The table is
 * constant, so look-ups need no lock and never block.
 */
#ifndef SBX_TABLE_H
#define SBX_TABLE_H

#include <linux/types.h>

#define SBX_DRIVER_NAME_SIZE 144

/* For the module's init and exit. May sleep. */
void sbx_crypts_init(void);
void sbx_crypts_exit(void);

/* 0 if there is no such crypt. */
unsigned int sbx_crypt_id(const char *name);
/* NULL if this module does not know the id. */
const char *sbx_crypt_name(unsigned int id);
/* Expansion bytes for each flake, a multiple of 8. 0 for an unknown id. */
unsigned int sbx_crypt_expansion(unsigned int id, unsigned int flake_shift);
/* The driver that a known crypt would get now, or "missing". May sleep. */
void sbx_crypt_driver(unsigned int id, char name[SBX_DRIVER_NAME_SIZE]);
/* The reply to the `crypts` message: a line for each crypt. May sleep. */
void sbx_crypts_describe(char *result, unsigned int maxlen);

#endif
