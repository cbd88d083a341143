/* SPDX-License-Identifier: GPL-2.0 */
/*
 * NH for 32-bit NEON, on units of 16 bytes.
 *
 *	q0-q3	each pass's sums
 *	q4-q5	two units of the message
 *	q8-q11	four units of the key
 *	q12-q15	the factors
 */

#include <linux/linkage.h>
#include <asm/assembler.h>

#define KEY		r0
#define MESSAGE		r1
#define LEN		r2
#define HASH		r3

.text
.arch armv7-a
.fpu neon

/* The last pass's key is new, and the first one's is done with. */
.macro unit message, k0, k1, k2, k3
	vld1.32		{\k3}, [KEY]!
	vadd.i32	q12, \message, \k0
	vadd.i32	q13, \message, \k1
	vadd.i32	q14, \message, \k2
	vadd.i32	q15, \message, \k3
	vmlal.u32	q0, d24, d25
	vmlal.u32	q1, d26, d27
	vmlal.u32	q2, d28, d29
	vmlal.u32	q3, d30, d31
.endm

ENTRY(sbx_nh_vector)
.irp q, q0, q1, q2, q3
	vmov.i32	\q, #0
.endr
	vld1.32		{q8-q9}, [KEY]!
	vld1.32		{q10}, [KEY]!
1:	vld1.8		{q4-q5}, [MESSAGE]!
	unit		q4, q8, q9, q10, q11
	unit		q5, q9, q10, q11, q8
	vld1.8		{q4-q5}, [MESSAGE]!
	unit		q4, q10, q11, q8, q9
	unit		q5, q11, q8, q9, q10
	subs		LEN, LEN, #64
	bne		1b

	vadd.i64	d0, d0, d1
	vadd.i64	d1, d2, d3
	vadd.i64	d2, d4, d5
	vadd.i64	d3, d6, d7
	vst1.8		{q0-q1}, [HASH]
.irp q, q0, q1, q2, q3, q8, q9, q10, q11, q12, q13, q14, q15
	vmov.i32	\q, #0
.endr
	bx		lr
ENDPROC(sbx_nh_vector)
