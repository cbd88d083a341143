/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Why a table load or a resume was refused. The ioctl carries only an errno,
 * so each cause has its own, and the tool turns it into its exit code.
 */
#ifndef SBX_REFUSAL_H
#define SBX_REFUSAL_H

#include <linux/errno.h>

#define SBX_EWRONGKEY	EKEYREJECTED
#define SBX_ENOVOLUME	EMEDIUMTYPE
#define SBX_ETRUNCATED	ENOSPC
#define SBX_ETOONEW	EPROTONOSUPPORT	/* format version, feature bit or crypt id */
#define SBX_ENOCRYPT	ENOPKG		/* this kernel lacks a crypt that the volume uses */
#define SBX_EDAMAGED	EUCLEAN
#define SBX_EROLLBACK	ESTALE
#define SBX_ECOUNTER	ENOLINK		/* missing, reset, or not the one the volume is bound to */
#define SBX_EINUSE	EBUSY

#endif
