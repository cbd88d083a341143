/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Why a table load or a resume was refused. The ioctl carries only an errno, which
 * the tool turns into its exit code. The `refusal` message says more of a resume.
 */
#ifndef SBX_REFUSAL_H
#define SBX_REFUSAL_H

#include <linux/errno.h>
#include <linux/types.h>

#define SBX_EWRONGKEY	EKEYREJECTED
#define SBX_ENOVOLUME	EMEDIUMTYPE
#define SBX_ETRUNCATED	ENOSPC
#define SBX_ETOONEW	EPROTONOSUPPORT	/* format version, feature bit or crypt id */
#define SBX_ENOCRYPT	ENOPKG		/* this kernel lacks a crypt that the volume uses */
#define SBX_EDAMAGED	EUCLEAN
#define SBX_EROLLBACK	ESTALE
#define SBX_ECOUNTER	ENOLINK		/* missing, reset, or not the one the volume is bound to */
#define SBX_EINUSE	EBUSY

enum sbx_cause {
	SBX_CAUSE_NONE,		/* or one that the errno tells */
	SBX_CAUSE_ROLLBACK,
	SBX_CAUSE_COUNTER_BEHIND,
	SBX_CAUSE_COUNTER_GONE,
	SBX_CAUSE_COUNTER_UNREADABLE,
	SBX_CAUSE_COUNTER_UNWRITABLE,
	SBX_CAUSE_COUNTER_WORN_OUT,
	SBX_CAUSE_MISSING_CRYPT,
	SBX_CAUSE_HIDDEN_COMMIT,	/* a slot that cannot be read may hold a newer one */
	SBX_CAUSES,
};

static inline const char *sbx_cause_name(enum sbx_cause cause)
{
	static const char *const names[SBX_CAUSES] = {
		[SBX_CAUSE_NONE] = "none",
		[SBX_CAUSE_ROLLBACK] = "rollback",
		[SBX_CAUSE_COUNTER_BEHIND] = "counter_behind",
		[SBX_CAUSE_COUNTER_GONE] = "counter_gone",
		[SBX_CAUSE_COUNTER_UNREADABLE] = "counter_unreadable",
		[SBX_CAUSE_COUNTER_UNWRITABLE] = "counter_unwritable",
		[SBX_CAUSE_COUNTER_WORN_OUT] = "counter_worn_out",
		[SBX_CAUSE_MISSING_CRYPT] = "missing_crypt",
		[SBX_CAUSE_HIDDEN_COMMIT] = "hidden_commit",
	};

	return names[cause];
}

struct sbx_refusal {
	enum sbx_cause cause;
	__u64 version;		/* the volume's and the counter's, if they disagree */
	__u64 counter;
	unsigned int crypt;	/* the missing one */
	const char *detail;	/* a static sentence on the counter's failure, or NULL */
};

#endif
