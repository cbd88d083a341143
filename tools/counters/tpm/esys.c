// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tss2/tss2_rc.h>
#include <tss2/tss2_tcti_device.h>
#include <unistd.h>

#include "core/base/sysfs.h"
#include "core/counter/counter.h"
#include "counters/tpm/esys.h"

#define MAX_TPMS 16

bool tpm_find(char node[TPM_NODE_SIZE])
{
	unsigned int number;
	char version[8];

	for (number = 0; number < MAX_TPMS; number++) {
		snprintf(node, TPM_NODE_SIZE, "/dev/tpmrm%u", number);
		if (sysfs_read(version, sizeof(version), "/sys/class/tpm/tpm%u/tpm_version_major",
			       number))
			return !strcmp(version, "2");
		/* With no /sys. Only a TPM 2.0 has such a node. */
		if (!access(node, F_OK))
			return true;
	}
	return false;
}

/* The library's own choice of a TPM could be a daemon or a simulator, which the module cannot use. */
struct error *tpm_open(struct tpm *tpm)
{
	size_t size;
	struct error *err;

	*tpm = (struct tpm){ .session = ESYS_TR_NONE };
	if (!tpm_find(tpm->node))
		return fail(STATUS_COUNTER, "This machine has no TPM 2.0.");
	if (access(tpm->node, R_OK | W_OK))
		return fail_errno(errno, "Cannot open %s", tpm->node);
	/* Its log repeats our messages, and at its higher levels holds keys. */
	if (setenv("TSS2_LOG", "all+none", 1))
		return fail_memory();

	err = tpm_check(Tss2_Tcti_Device_Init(NULL, &size, tpm->node), "be reached");
	if (err)
		return err;
	tpm->tcti = calloc(1, size);
	if (!tpm->tcti)
		return fail_memory();
	err = tpm_check(Tss2_Tcti_Device_Init(tpm->tcti, &size, tpm->node), "be reached");
	if (err) {
		free(tpm->tcti);
		tpm->tcti = NULL;
		return err;
	}
	return tpm_check(Esys_Initialize(&tpm->esys, tpm->tcti, NULL), "be reached");
}

void tpm_close(struct tpm *tpm)
{
	if (tpm->esys)
		Esys_Finalize(&tpm->esys);
	if (tpm->tcti)
		Tss2_Tcti_Finalize(tpm->tcti);
	free(tpm->tcti);
	tpm->tcti = NULL;
}

/* The null hierarchy has no password, and leaves nothing in the TPM. */
static struct error *create_salt_key(struct tpm *tpm, ESYS_TR *key)
{
	const TPM2B_PUBLIC template = {
		.publicArea = {
			.type = TPM2_ALG_ECC,
			.nameAlg = TPM2_ALG_SHA256,
			.objectAttributes = TPMA_OBJECT_FIXEDTPM | TPMA_OBJECT_FIXEDPARENT |
					    TPMA_OBJECT_SENSITIVEDATAORIGIN | TPMA_OBJECT_NODA |
					    TPMA_OBJECT_USERWITHAUTH | TPMA_OBJECT_DECRYPT,
			.parameters.eccDetail = {
				.symmetric.algorithm = TPM2_ALG_NULL,
				.scheme.scheme = TPM2_ALG_NULL,
				.curveID = TPM2_ECC_NIST_P256,
				.kdf.scheme = TPM2_ALG_NULL,
			},
		},
	};
	const TPM2B_SENSITIVE_CREATE sensitive = {};
	const TPML_PCR_SELECTION pcrs = {};
	const TPM2B_DATA outside = {};

	return tpm_check(Esys_CreatePrimary(tpm->esys, ESYS_TR_RH_NULL, ESYS_TR_PASSWORD,
					    ESYS_TR_NONE, ESYS_TR_NONE, &sensitive, &template,
					    &outside, &pcrs, key, NULL, NULL, NULL, NULL),
			 "make a key for the session");
}

struct error *tpm_start_session(struct tpm *tpm)
{
	const TPMT_SYM_DEF cipher = {
		.algorithm = TPM2_ALG_AES,
		.keyBits.aes = 128,
		.mode.aes = TPM2_ALG_CFB,
	};
	ESYS_TR key;
	struct error *err = create_salt_key(tpm, &key);

	if (err)
		return err;
	err = tpm_check(Esys_StartAuthSession(tpm->esys, key, ESYS_TR_NONE, ESYS_TR_NONE,
					      ESYS_TR_NONE, ESYS_TR_NONE, NULL, TPM2_SE_HMAC,
					      &cipher, TPM2_ALG_SHA256, &tpm->session),
			"start a session");
	Esys_FlushContext(tpm->esys, key);
	if (err)
		return err;
	return tpm_set_encryption(tpm, false);
}

struct error *tpm_set_encryption(struct tpm *tpm, bool on)
{
	TPMA_SESSION attributes = TPMA_SESSION_CONTINUESESSION | (on ? TPMA_SESSION_DECRYPT : 0);

	return tpm_check(Esys_TRSess_SetAttributes(tpm->esys, tpm->session, attributes, 0xff),
			 "start a session");
}

bool tpm_result_is(TSS2_RC result, TPM2_RC code)
{
	/* The kernel's resource manager answers in the TPM's place, under a layer of its own. */
	if ((result & TSS2_RC_LAYER_MASK) == TSS2_RESMGR_TPM_RC_LAYER)
		result &= ~TSS2_RC_LAYER_MASK;
	if (result & TPM2_RC_FMT1)
		result &= ~(TPM2_RC_N_MASK | TPM2_RC_P);
	return result == code;
}

/* 0 if the TPM does not say. One that lacks the property gives the next instead. */
static uint32_t ask_recovery_ms(struct tpm *tpm)
{
	const TPML_TAGGED_TPM_PROPERTY *list;
	TPMS_CAPABILITY_DATA *data;
	uint32_t ms = 0;

	if (Esys_GetCapability(tpm->esys, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE,
			       TPM2_CAP_TPM_PROPERTIES, TPM2_PT_NV_WRITE_RECOVERY, 1, NULL, &data))
		return 0;
	list = &data->data.tpmProperties;
	if (data->capability == TPM2_CAP_TPM_PROPERTIES && list->count &&
	    list->tpmProperty[0].property == TPM2_PT_NV_WRITE_RECOVERY)
		ms = list->tpmProperty[0].value;
	Esys_Free(data);
	return ms;
}

bool tpm_wait(struct tpm *tpm, TSS2_RC result, struct sbx_tpm_wait *wait)
{
	unsigned int pause_ms = 0;

	if (result == TSS2_RC_SUCCESS)
		*wait = (struct sbx_tpm_wait){};
	else if (tpm_result_is(result, TPM2_RC_NV_RATE))
		pause_ms = sbx_tpm_pause(wait, ask_recovery_ms(tpm));
	else if (tpm_result_is(result, TPM2_RC_NV_UNAVAILABLE))
		pause_ms = sbx_tpm_pause(wait, 0);
	usleep(pause_ms * 1000);
	return pause_ms;
}

struct error *tpm_check(TSS2_RC result, const char *action)
{
	if (result == TSS2_RC_SUCCESS)
		return NULL;
	if (tpm_result_is(result, TPM2_RC_NV_RATE))
		return fail(STATUS_BUSY,
			    "The TPM is limiting the rate of NV writes. Try again later.");
	if (tpm_result_is(result, TPM2_RC_NV_SPACE))
		return counter_advise_probe(fail(STATUS_BUSY,
						 "The TPM has no room for a counter until one is released."),
					    SBX_COUNTER_TPM);
	return fail(STATUS_DEVICE, "The TPM cannot %s: %s.", action, Tss2_RC_Decode(result));
}
