/* SPDX-License-Identifier: GPL-2.0 */
/*
 * ChaCha and Salsa20 for 64-bit NEON, four blocks at a time.
 *
 *	v0-v15	word n of the four states
 *	v16-v23	temporaries
 *	v24-v27	the input state
 *	v28	the numbers of the four blocks
 *	v29	four, in every lane
 *	v30	the shuffle that rotates by 8
 */

#include <linux/linkage.h>
#include <asm/assembler.h>

#define STATE		x0
#define DST		x1
#define SRC		x2
#define LEN		w3
#define ROUNDS		w4

.section .rodata
.balign 16
.Lconstants:
	.long	0, 1, 2, 3
	.long	4, 4, 4, 4
	.byte	3, 0, 1, 2, 7, 4, 5, 6, 11, 8, 9, 10, 15, 12, 13, 14

.macro begin
	adr_l	x5, .Lconstants
	ld1	{v28.4s-v30.4s}, [x5]
	ld1	{v24.4s-v27.4s}, [STATE]
.endm

.macro load_state
	mov	x5, STATE
	ld4r	{v0.4s-v3.4s}, [x5], #16
	ld4r	{v4.4s-v7.4s}, [x5], #16
	ld4r	{v8.4s-v11.4s}, [x5], #16
	ld4r	{v12.4s-v15.4s}, [x5]
.endm

.macro transpose a, b, c, d
	zip1	v16.4s, v\a\().4s, v\b\().4s
	zip2	v17.4s, v\a\().4s, v\b\().4s
	zip1	v18.4s, v\c\().4s, v\d\().4s
	zip2	v19.4s, v\c\().4s, v\d\().4s
	zip1	v\a\().2d, v16.2d, v18.2d
	zip2	v\b\().2d, v16.2d, v18.2d
	zip1	v\c\().2d, v17.2d, v19.2d
	zip2	v\d\().2d, v17.2d, v19.2d
.endm

/* One instruction on four triples of registers: in-order cores need the spacing. */
.macro four op, as, d0, d1, d2, d3, n0, n1, n2, n3, m0, m1, m2, m3
	\op	v\d0\().\as, v\n0\().\as, v\m0\().\as
	\op	v\d1\().\as, v\n1\().\as, v\m1\().\as
	\op	v\d2\().\as, v\n2\().\as, v\m2\().\as
	\op	v\d3\().\as, v\n3\().\as, v\m3\().\as
.endm

.macro xor_block a, b, c, d
	ld1	{v16.16b-v19.16b}, [SRC], #64
	four	add, 4s,  \a, \b, \c, \d,  \a, \b, \c, \d,  24, 25, 26, 27
	four	eor, 16b,  16, 17, 18, 19,  16, 17, 18, 19,  \a, \b, \c, \d
	st1	{v16.16b-v19.16b}, [DST], #64
.endm

/* Apart, since a macro takes the \() out of an .irp within it. */
.macro clear n
	movi	v\n\().16b, #0
.endm

/* Outputs four blocks, loops to \again while bytes remain, then wipes the registers. */
.macro finish again
	transpose 0, 1, 2, 3
	transpose 4, 5, 6, 7
	transpose 8, 9, 10, 11
	transpose 12, 13, 14, 15
	xor_block 0, 4, 8, 12
	xor_block 1, 5, 9, 13
	xor_block 2, 6, 10, 14
	xor_block 3, 7, 11, 15
	add	v28.4s, v28.4s, v29.4s
	subs	LEN, LEN, #256
	b.ne	\again

.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	clear	\n
.endr
.irp n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27
	clear	\n
.endr
.endm

/* From v16-v19. */
.macro rotate shift, d0, d1, d2, d3
.if \shift == 16
	rev32	v\d0\().8h, v16.8h
	rev32	v\d1\().8h, v17.8h
	rev32	v\d2\().8h, v18.8h
	rev32	v\d3\().8h, v19.8h
.elseif \shift == 8
	tbl	v\d0\().16b, {v16.16b}, v30.16b
	tbl	v\d1\().16b, {v17.16b}, v30.16b
	tbl	v\d2\().16b, {v18.16b}, v30.16b
	tbl	v\d3\().16b, {v19.16b}, v30.16b
.else
	shl	v\d0\().4s, v16.4s, #\shift
	shl	v\d1\().4s, v17.4s, #\shift
	shl	v\d2\().4s, v18.4s, #\shift
	shl	v\d3\().4s, v19.4s, #\shift
	sri	v\d0\().4s, v16.4s, #32-\shift
	sri	v\d1\().4s, v17.4s, #32-\shift
	sri	v\d2\().4s, v18.4s, #32-\shift
	sri	v\d3\().4s, v19.4s, #32-\shift
.endif
.endm

/* s += m, then r = (r ^ s) <<< shift */
.macro chacha_mix shift, s0, s1, s2, s3, r0, r1, r2, r3, m0, m1, m2, m3
	four	add, 4s,  \s0, \s1, \s2, \s3,  \s0, \s1, \s2, \s3,  \m0, \m1, \m2, \m3
	four	eor, 16b,  16, 17, 18, 19,  \r0, \r1, \r2, \r3,  \s0, \s1, \s2, \s3
	rotate	\shift, \r0, \r1, \r2, \r3
.endm

.macro chacha_round b0, b1, b2, b3, c0, c1, c2, c3, d0, d1, d2, d3
	chacha_mix 16,  0, 1, 2, 3,  \d0, \d1, \d2, \d3,  \b0, \b1, \b2, \b3
	chacha_mix 12,  \c0, \c1, \c2, \c3,  \b0, \b1, \b2, \b3,  \d0, \d1, \d2, \d3
	chacha_mix 8,  0, 1, 2, 3,  \d0, \d1, \d2, \d3,  \b0, \b1, \b2, \b3
	chacha_mix 7,  \c0, \c1, \c2, \c3,  \b0, \b1, \b2, \b3,  \d0, \d1, \d2, \d3
.endm

/* t ^= (x + y) <<< shift */
.macro salsa_step shift, t0, t1, t2, t3, x0, x1, x2, x3, y0, y1, y2, y3
	four	add, 4s,  16, 17, 18, 19,  \x0, \x1, \x2, \x3,  \y0, \y1, \y2, \y3
	rotate	\shift, 20, 21, 22, 23
	four	eor, 16b,  \t0, \t1, \t2, \t3,  \t0, \t1, \t2, \t3,  20, 21, 22, 23
.endm

.macro salsa_round b0, b1, b2, b3, c0, c1, c2, c3, d0, d1, d2, d3
	salsa_step 7,  \b0, \b1, \b2, \b3,  0, 5, 10, 15,  \d0, \d1, \d2, \d3
	salsa_step 9,  \c0, \c1, \c2, \c3,  \b0, \b1, \b2, \b3,  0, 5, 10, 15
	salsa_step 13,  \d0, \d1, \d2, \d3,  \c0, \c1, \c2, \c3,  \b0, \b1, \b2, \b3
	salsa_step 18,  0, 5, 10, 15,  \d0, \d1, \d2, \d3,  \c0, \c1, \c2, \c3
.endm

.text

SYM_FUNC_START(sbx_chacha_xor_vector)
	begin
.Lchacha_blocks:
	load_state
	add	v12.4s, v12.4s, v28.4s
	mov	w5, ROUNDS
.Lchacha_rounds:
	chacha_round 4, 5, 6, 7,  8, 9, 10, 11,  12, 13, 14, 15
	chacha_round 5, 6, 7, 4,  10, 11, 8, 9,  15, 12, 13, 14
	subs	w5, w5, #2
	b.ne	.Lchacha_rounds
	add	v12.4s, v12.4s, v28.4s
	finish	.Lchacha_blocks
	ret
SYM_FUNC_END(sbx_chacha_xor_vector)

SYM_FUNC_START(sbx_salsa_xor_vector)
	begin
.Lsalsa_blocks:
	load_state
	add	v8.4s, v8.4s, v28.4s
	mov	w5, ROUNDS
.Lsalsa_rounds:
	salsa_round 4, 9, 14, 3,  8, 13, 2, 7,  12, 1, 6, 11
	salsa_round 1, 6, 11, 12,  2, 7, 8, 13,  3, 4, 9, 14
	subs	w5, w5, #2
	b.ne	.Lsalsa_rounds
	add	v8.4s, v8.4s, v28.4s
	finish	.Lsalsa_blocks
	ret
SYM_FUNC_END(sbx_salsa_xor_vector)
