/* SPDX-License-Identifier: GPL-2.0 */
/*
 * NH for 64-bit NEON, on two units of 16 bytes at a time. LD2 puts the units'
 * first halves in one register, and the halves that multiply them in the next.
 *
 *	v0-v3	each pass's sums
 *	v4-v5	the message
 *	v16-v23	the key from four places, a unit apart
 *	v24-v31	the factors
 */

#include <linux/linkage.h>
#include <asm/assembler.h>

#define KEY		x0
#define MESSAGE		x1
#define LEN		w2
#define HASH		x3
#define UNIT		x4

.macro load_key a, b
	ld2	{v\a\().2d, v\b\().2d}, [KEY], UNIT
.endm

.macro add_key x, y, a, b
	add	v\x\().4s, v4.4s, v\a\().4s
	add	v\y\().4s, v5.4s, v\b\().4s
.endm

.macro multiply op, words
	\op	v0.2d, v24.\words, v25.\words
	\op	v1.2d, v26.\words, v27.\words
	\op	v2.2d, v28.\words, v29.\words
	\op	v3.2d, v30.\words, v31.\words
.endm

/* The last two passes' keys are the first two's next time. */
.macro two_units a0, b0, a1, b1, a2, b2, a3, b3
	ld2	{v4.2d, v5.2d}, [MESSAGE], #32
	load_key \a2, \b2
	load_key \a3, \b3
	add_key	24, 25, \a0, \b0
	add_key	26, 27, \a1, \b1
	add_key	28, 29, \a2, \b2
	add_key	30, 31, \a3, \b3
	multiply umlal, 2s
	multiply umlal2, 4s
.endm

.text

SYM_FUNC_START(sbx_nh_vector)
	mov	UNIT, #16
.irp n, 0, 1, 2, 3
	movi	v\n\().16b, #0
.endr
	load_key 16, 17
	load_key 18, 19
1:	two_units 16, 17, 18, 19, 20, 21, 22, 23
	two_units 20, 21, 22, 23, 16, 17, 18, 19
	subs	LEN, LEN, #64
	b.ne	1b

	addp	v0.2d, v0.2d, v1.2d
	addp	v1.2d, v2.2d, v3.2d
	st1	{v0.16b, v1.16b}, [HASH]
.irp n, 0, 1, 2, 3, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
	movi	v\n\().16b, #0
.endr
	ret
SYM_FUNC_END(sbx_nh_vector)
