/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The steps of cores/aegis.h that run AES rounds, for arm64's crypto extensions.
 *
 * AESE overwrites its input, so each update moves the state to the other of two
 * banks of registers, and nothing is copied.
 *
 *	v0-v11, v12-v23	the banks, in the order of memory
 *	v24-v25		the input
 *	v26-v27		the output, or the context
 *	v31		zero
 */

#include <linux/linkage.h>
#include <asm/assembler.h>

#define AEGIS		x0
#define DST		x1
#define SRC		x2
#define LEN		w3
#define STRIDE		x4

/* Offsets in struct sbx_aegis. */
#define INPUT		192
#define CONTEXT		320
#define UPDATES		352

#define FIRST		v0, v1, v2, v3, v4, v5, v6, v7, v8, v9, v10, v11
#define SECOND		v12, v13, v14, v15, v16, v17, v18, v19, v20, v21, v22, v23

.arch armv8-a+crypto

/* d = x op y, in both lanes. */
.macro both op, da, db, xa, xb, ya, yb
	\op	\da\().16b, \xa\().16b, \ya\().16b
	\op	\db\().16b, \xb\().16b, \yb\().16b
.endm

/* d = an AES round of x, with y as its key. x is lost. */
.macro round da, db, xa, xb, ya, yb
	aese	\xa\().16b, v31.16b
	aesmc	\xa\().16b, \xa\().16b
	aese	\xb\().16b, v31.16b
	aesmc	\xb\().16b, \xb\().16b
	both	eor, \da, \db, \xa, \xb, \ya, \yb
.endm

/* From the bank in a and b to that in c and d, with the plaintext in p. */
.macro update pa, pb, a0, b0, a1, b1, a2, b2, a3, b3, a4, b4, a5, b5, \
		      c0, d0, c1, d1, c2, d2, c3, d3, c4, d4, c5, d5
	both	eor, \c0, \d0, \a0, \b0, \pa, \pb
	round	\c1, \d1, \a0, \b0, \a1, \b1
	round	\c2, \d2, \a1, \b1, \a2, \b2
	round	\c3, \d3, \a2, \b2, \a3, \b3
	round	\c4, \d4, \a3, \b3, \a4, \b4
	round	\c5, \d5, \a4, \b4, \a5, \b5
	round	\c0, \d0, \a5, \b5, \c0, \d0
.endm

.macro apply_keystream a0, b0, a1, b1, a2, b2, a3, b3, a4, b4, a5, b5
	ld1	{v24.16b, v25.16b}, [SRC], #32
	both	and, v26, v27, \a2, \b2, \a3, \b3
	both	eor, v28, v29, \a4, \b4, \a5, \b5
	both	eor, v26, v27, v26, v27, \a1, \b1
	both	eor, v28, v29, v28, v29, v24, v25
	both	eor, v26, v27, v26, v27, v28, v29
	st1	{v26.16b, v27.16b}, [DST], STRIDE
.endm

.macro crypt pa, pb
	load_state
1:	apply_keystream FIRST
	update	\pa, \pb, FIRST, SECOND
	apply_keystream SECOND
	update	\pa, \pb, SECOND, FIRST
	subs	LEN, LEN, #64
	b.ne	1b
	store_first
.endm

/* Sets the flags from the updates that are left. */
.macro prepare_stir a0, b0, a1, b1, a2, b2, a3, b3, a4, b4, a5, b5
	both	eor, \a3, \b3, \a3, \b3, v26, v27
	both	eor, \a5, \b5, \a5, \b5, v26, v27
	add	x5, AEGIS, x6
	ldp	q24, q25, [x5, #INPUT]
	add	x6, x6, #32
	and	x6, x6, #96
	subs	LEN, LEN, #1
.endm

.macro load_state
	movi	v31.16b, #0
	mov	x5, AEGIS
	ld1	{v0.16b-v3.16b}, [x5], #64
	ld1	{v4.16b-v7.16b}, [x5], #64
	ld1	{v8.16b-v11.16b}, [x5]
.endm

.macro store_first
	st1	{v0.16b-v3.16b}, [AEGIS], #64
	st1	{v4.16b-v7.16b}, [AEGIS], #64
	st1	{v8.16b-v11.16b}, [AEGIS]
.endm

.text

/* A message ends with this one, so it also clears the registers. */
SYM_FUNC_START(sbx_aegis_stir_armv8)
	load_state
	ldp	q26, q27, [AEGIS, #CONTEXT]
	ldr	LEN, [AEGIS, #UPDATES]
	mov	x6, #0
1:	prepare_stir FIRST
	update	v24, v25, FIRST, SECOND
	b.eq	2f
	prepare_stir SECOND
	update	v24, v25, SECOND, FIRST
	b.ne	1b
	store_first
	b	3f
2:	st1	{v12.16b-v15.16b}, [AEGIS], #64
	st1	{v16.16b-v19.16b}, [AEGIS], #64
	st1	{v20.16b-v23.16b}, [AEGIS]
3:
.irp v, FIRST, SECOND, v24, v25, v28, v29
	movi	\v\().16b, #0
.endr
	ret
SYM_FUNC_END(sbx_aegis_stir_armv8)

SYM_FUNC_START(sbx_aegis_encrypt_armv8)
	mov	STRIDE, #32
	crypt	v24, v25
	ret
SYM_FUNC_END(sbx_aegis_encrypt_armv8)

SYM_FUNC_START(sbx_aegis_decrypt_armv8)
	crypt	v26, v27
	ret
SYM_FUNC_END(sbx_aegis_decrypt_armv8)
