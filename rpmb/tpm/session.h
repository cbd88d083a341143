/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A TPM 2.0 HMAC session on one NV counter, under the counter key.
 *
 * Every call may sleep, and only sbx_session_create() allocates. Failures are
 * explained with sbx_counter_fail(); after -EAGAIN a new session may do better.
 */
#ifndef SBX_SESSION_H
#define SBX_SESSION_H

#include "../backend.h"

struct sbx_session;

/* NULL if there is no memory. */
struct sbx_session *sbx_session_create(struct sbx_counter *counter);
void sbx_session_destroy(struct sbx_session *session);

/* On success the TPM is locked against its other users until sbx_session_end(). */
int sbx_session_begin(struct sbx_session *session);
void sbx_session_end(struct sbx_session *session);

/* After -EAGAIN, how long the TPM said to wait, or 0. Anyone on the bus can set it. */
u32 sbx_session_recovery_ms(const struct sbx_session *session);

int sbx_session_read(struct sbx_session *session, u64 *value);
/*
 * Only straight after a read. The TPM refuses the command if it has run any
 * other since, however late or often the command reaches it.
 */
int sbx_session_increment(struct sbx_session *session);

#endif
