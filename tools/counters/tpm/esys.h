/* SPDX-License-Identifier: GPL-2.0 */
/* A connection to the TPM that the module uses: the kernel's first. */
#ifndef TOOLS_COUNTERS_TPM_ESYS_H
#define TOOLS_COUNTERS_TPM_ESYS_H

#include <tss2/tss2_esys.h>

#include "counters/retry.h"

#define TPM_NODE_SIZE 24

struct tpm {
	char node[TPM_NODE_SIZE];
	TSS2_TCTI_CONTEXT *tcti;
	ESYS_CONTEXT *esys;
	ESYS_TR session;
};

/* False unless the first TPM is a TPM 2.0. */
bool tpm_find(char node[TPM_NODE_SIZE]);
/* Call tpm_close() afterwards, even on failure. */
struct error *tpm_open(struct tpm *tpm);
/* The kernel's resource manager then drops whatever the connection had loaded. */
void tpm_close(struct tpm *tpm);

/* An HMAC session, salted so that it can hide a parameter from a listener on the bus. */
struct error *tpm_start_session(struct tpm *tpm);
/* Whether the session encrypts the first parameter of the commands that follow. */
struct error *tpm_set_encryption(struct tpm *tpm, bool on);

/* Whether @result is the TPM's @code, for whichever handle, session or parameter. */
bool tpm_result_is(TSS2_RC result, TPM2_RC code);
/* Waits, if @result says that the TPM is busy and the command is worth repeating. */
bool tpm_wait(struct tpm *tpm, TSS2_RC result, struct sbx_tpm_wait *wait);
/* NULL, or "The TPM cannot <action>" and why. */
struct error *tpm_check(TSS2_RC result, const char *action);

#endif
