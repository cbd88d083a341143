/* SPDX-License-Identifier: GPL-2.0 */
/*
 * ChaCha and Salsa20 for 32-bit NEON, four blocks at a time.
 *
 * Sixteen registers cannot hold the states and two temporaries, q14 and q15.
 * But half of a round needs only two of ChaCha's words 8 to 11, or of Salsa's
 * diagonal, so those take turns in q12 and q13, and wait on the stack.
 */

#include <linux/linkage.h>
#include <asm/assembler.h>

#define STATE		r0
#define DST		r1
#define SRC		r2
#define LEN		r3
#define ROUNDS		r4
#define FIRST_PAIR	r5
#define SECOND_PAIR	r6
#define BLOCKS		r7	/* points to the numbers of the four blocks */
#define STRIDE		r8
#define BACK		r9	/* from the last block's first half to the first one's second */
#define LAST_ROWS	r10	/* of the state */
#define START		lr	/* ChaCha's sixteen vectors after the work that blocks share */

#define FRAME		(80 + 256)

.text
.arch armv7-a
.fpu neon

.macro begin
	push		{r4-r10, lr}
	ldr		ROUNDS, [sp, #32]
	sub		sp, sp, #FRAME
	mov		FIRST_PAIR, sp
	add		SECOND_PAIR, sp, #32
	add		BLOCKS, sp, #64
	add		START, sp, #80
	mov		STRIDE, #64
	mov		BACK, #32-3*64
	add		LAST_ROWS, STATE, #32
.irp n, 0, 1, 2, 3
	mov		ip, #\n
	str		ip, [BLOCKS, #4*\n]
.endr
.endm

/* Loops to \again while bytes remain, then wipes the registers and the stack, and returns. */
.macro finish again
	vmov.i32	q0, #4
	add_blocks	q0
	vst1.32		{q0}, [BLOCKS]
	subs		LEN, LEN, #256
	bne		\again

.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	vmov.i32	q\n, #0
.endr
	vst1.32		{q0-q1}, [FIRST_PAIR]
	vst1.32		{q0-q1}, [SECOND_PAIR]
	vstmia		START!, {d0-d15}
	vstmia		START, {d0-d15}
	add		sp, sp, #FRAME
	pop		{r4-r10, pc}
.endm

.macro add_blocks to
	vld1.32		{q14}, [BLOCKS]
	vadd.i32	\to, \to, q14
.endm

/* Spreads the next four words at ip. \d may be q14. */
.macro load_row a, b, c, d
	vld1.32		{q15}, [ip]!
	vdup.32		\a, d30[0]
	vdup.32		\b, d30[1]
	vdup.32		\c, d31[0]
	vdup.32		\d, d31[1]
.endm

.macro exchange leaving, coming
	vst1.32		{q12-q13}, [\leaving]
	vld1.32		{q12-q13}, [\coming]
.endm

/* Turns four words of every block into a row of each, and adds the input state's. */
.macro make_rows input, a, b, c, d
	vzip.32		\a, \c
	vzip.32		\b, \d
	vzip.32		\a, \b
	vzip.32		\c, \d
.irp block, \a, \b, \c, \d
	vadd.i32	\block, \block, \input
.endr
.endm

/* With no \step, goes on to the bytes that follow. */
.macro xor_rows first, second, step
.ifb \step
	vld1.8		{q14-q15}, [SRC]!
.else
	vld1.8		{q14-q15}, [SRC], \step
.endif
	veor		q14, q14, \first
	veor		q15, q15, \second
.ifb \step
	vst1.8		{q14-q15}, [DST]!
.else
	vst1.8		{q14-q15}, [DST], \step
.endif
.endm

/* Finishes eight words of every block, and XORs them into the data. */
.macro xor_half input, w0, w1, w2, w3, w4, w5, w6, w7, last_step
	vld1.32		{q14-q15}, [\input]
	make_rows	q14, \w0, \w1, \w2, \w3
	make_rows	q15, \w4, \w5, \w6, \w7
	xor_rows	\w0, \w4, STRIDE
	xor_rows	\w1, \w5, STRIDE
	xor_rows	\w2, \w6, STRIDE
	xor_rows	\w3, \w7, \last_step
.endm

/* s += m, then r = (r ^ s) <<< shift */
.macro chacha_mix shift, s, r, m
	vadd.i32	\s, \s, \m
	veor		q14, \r, \s
.if \shift == 16
	vrev32.16	\r, q14
.else
	vshl.i32	\r, q14, #\shift
	vsri.32		\r, q14, #32-\shift
.endif
.endm

.macro chacha_quarter a, b, c, e
	chacha_mix	16, \a, \e, \b
	chacha_mix	12, \c, \b, \e
	chacha_mix	8, \a, \e, \b
	chacha_mix	7, \c, \b, \e
.endm

/* Two at once, so that neither waits for its own last result. */
.macro chacha_mixes shift, s0, r0, m0, s1, r1, m1
	vadd.i32	\s0, \s0, \m0
	vadd.i32	\s1, \s1, \m1
	veor		q14, \r0, \s0
	veor		q15, \r1, \s1
.if \shift == 16
	vrev32.16	\r0, q14
	vrev32.16	\r1, q15
.else
	vshl.i32	\r0, q14, #\shift
	vshl.i32	\r1, q15, #\shift
	vsri.32		\r0, q14, #32-\shift
	vsri.32		\r1, q15, #32-\shift
.endif
.endm

/* Two quarter rounds, whose third words are in q12 and q13. */
.macro chacha_half a0, b0, e0, a1, b1, e1
	chacha_mixes	16,  \a0, \e0, \b0,  \a1, \e1, \b1
	chacha_mixes	12,  q12, \b0, \e0,  q13, \b1, \e1
	chacha_mixes	8,  \a0, \e0, \b0,  \a1, \e1, \b1
	chacha_mixes	7,  q12, \b0, \e0,  q13, \b1, \e1
.endm

/* Words 0 to 7 are in q0-q7, and 12 to 15 in q8-q11. The pairs are 8 and 9, 10 and 11. */
ENTRY(sbx_chacha_xor_vector)
	begin
	/* Only column 0 has the counter, so the first round of the others is done once. */
	mov		ip, STATE
	load_row	q0, q1, q2, q3
	load_row	q4, q5, q6, q7
	load_row	q8, q9, q12, q13
	vst1.32		{q8-q9}, [FIRST_PAIR]
	load_row	q8, q9, q10, q11
	chacha_half	q2, q6, q10,  q3, q7, q11
	exchange	SECOND_PAIR, FIRST_PAIR
	chacha_quarter	q1, q5, q13, q9
	vld1.32		{q14-q15}, [SECOND_PAIR]
	mov		ip, START
	vstmia		ip!, {d0-d15}
	vstmia		ip, {d16-d31}

.Lchacha_blocks:
	mov		ip, START
	vldmia		ip!, {d0-d15}
	vldmia		ip!, {d16-d27}
	add_blocks	q8
	chacha_quarter	q0, q4, q12, q8
	exchange	FIRST_PAIR, ip
	mov		ip, ROUNDS
	b		.Lchacha_diagonals

.Lchacha_columns:
	chacha_half	q0, q4, q8,  q1, q5, q9
	exchange	FIRST_PAIR, SECOND_PAIR
	chacha_half	q2, q6, q10,  q3, q7, q11
.Lchacha_diagonals:
	chacha_half	q0, q5, q11,  q1, q6, q8
	exchange	SECOND_PAIR, FIRST_PAIR
	chacha_half	q2, q7, q9,  q3, q4, q10
	subs		ip, ip, #2
	bne		.Lchacha_columns

	add_blocks	q8
	xor_half	STATE, q0, q1, q2, q3, q4, q5, q6, q7, BACK
	vld1.32		{q0-q1}, [SECOND_PAIR]
	xor_half	LAST_ROWS, q12, q13, q0, q1, q8, q9, q10, q11
	finish		.Lchacha_blocks
ENDPROC(sbx_chacha_xor_vector)

/* t ^= (x + y) <<< shift */
.macro salsa_step shift, t0, x0, y0, t1, x1, y1
	vadd.i32	q14, \x0, \y0
	vshl.i32	q15, q14, #\shift
	vsri.32		q15, q14, #32-\shift
	vadd.i32	q14, \x1, \y1
	veor		\t0, \t0, q15
	vshl.i32	q15, q14, #\shift
	vsri.32		q15, q14, #32-\shift
	veor		\t1, \t1, q15
.endm

/* Two quarter rounds, whose first words are in q12 and q13. */
.macro salsa_half b0, c0, e0, b1, c1, e1
	salsa_step	7,  \b0, q12, \e0,  \b1, q13, \e1
	salsa_step	9,  \c0, \b0, q12,  \c1, \b1, q13
	salsa_step	13,  \e0, \c0, \b0,  \e1, \c1, \b1
	salsa_step	18,  q12, \e0, \c0,  q13, \e1, \c1
.endm

/*
 * The pairs are words 0 and 5, 10 and 15. Words 12, 13 and 14 are in q0, q5 and
 * q10, and the others in the registers with their own numbers.
 */
ENTRY(sbx_salsa_xor_vector)
	begin
.Lsalsa_blocks:
	mov		ip, LAST_ROWS
	load_row	q8, q9, q13, q11
	load_row	q0, q5, q10, q14
	vst1.32		{q13-q14}, [SECOND_PAIR]
	mov		ip, STATE
	load_row	q12, q1, q2, q3
	load_row	q4, q13, q6, q7
	add_blocks	q8

	mov		ip, ROUNDS
.Lsalsa_rounds:
	salsa_half	q4, q8, q0,  q9, q5, q1
	exchange	FIRST_PAIR, SECOND_PAIR
	salsa_half	q10, q2, q6,  q3, q7, q11
	salsa_half	q11, q8, q9,  q0, q5, q10
	exchange	SECOND_PAIR, FIRST_PAIR
	salsa_half	q1, q2, q3,  q6, q7, q4
	subs		ip, ip, #2
	bne		.Lsalsa_rounds

	add_blocks	q8
	xor_half	STATE, q12, q1, q2, q3, q4, q13, q6, q7, BACK
	vld1.32		{q12-q13}, [SECOND_PAIR]
	xor_half	LAST_ROWS, q8, q9, q12, q11, q0, q5, q10, q13
	finish		.Lsalsa_blocks
ENDPROC(sbx_salsa_xor_vector)
