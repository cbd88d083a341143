/* SPDX-License-Identifier: GPL-2.0 */
/*
 * ChaCha and Salsa20 for AVX2, eight blocks at a time. Word n of the eight
 * states is in ymm<n> or, where that register is needed, in SLOT(n).
 */

#include <linux/linkage.h>

#define STATE		%rdi
#define DST		%rsi
#define SRC		%rdx
#define LEN		%ecx
#define ROUNDS		%r8d

/* Words 8 to 15 can have slots, though none uses them all. */
#define SLOT(n)		32*(n-8)(%rsp)
#define BLOCKS		256(%rsp)	/* the numbers of the eight blocks */
#define FRAME		288

.section .rodata
.balign 32
.Lfirst_blocks:
	.long	0, 1, 2, 3, 4, 5, 6, 7
.Lrotate_16:
	.byte	2, 3, 0, 1, 6, 7, 4, 5, 10, 11, 8, 9, 14, 15, 12, 13
.Lrotate_8:
	.byte	3, 0, 1, 2, 7, 4, 5, 6, 11, 8, 9, 10, 15, 12, 13, 14
.Leight:
	.long	8

.macro begin
	push		%rbp
	mov		%rsp, %rbp
	sub		$FRAME, %rsp
	and		$-32, %rsp
	vmovdqa		.Lfirst_blocks(%rip), %ymm0
	vmovdqa		%ymm0, BLOCKS
.endm

/* Loops to \again while bytes remain, then wipes the registers and the slots. */
.macro finish again
	vpbroadcastd	.Leight(%rip), %ymm0
	vpaddd		BLOCKS, %ymm0, %ymm0
	vmovdqa		%ymm0, BLOCKS
	add		$512, SRC
	add		$512, DST
	sub		$512, LEN
	jnz		\again

	vzeroall
.irp n, 8, 9, 10, 11, 15
	vmovdqa		%ymm0, SLOT(\n)
.endr
	mov		%rbp, %rsp
	pop		%rbp
.endm

.macro load_state
.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	vpbroadcastd	4*\n(STATE), %ymm\n
.endr
.endm

/* Within each 128-bit lane. */
.macro transpose a, b, c, d, t
	vpunpckldq	%ymm\b, %ymm\a, %ymm\t
	vpunpckhdq	%ymm\b, %ymm\a, %ymm\b
	vpunpckldq	%ymm\d, %ymm\c, %ymm\a
	vpunpckhdq	%ymm\d, %ymm\c, %ymm\d
	vpunpcklqdq	%ymm\d, %ymm\b, %ymm\c
	vpunpckhqdq	%ymm\d, %ymm\b, %ymm\d
	vpunpckhqdq	%ymm\a, %ymm\t, %ymm\b
	vpunpcklqdq	%ymm\a, %ymm\t, %ymm\a
.endm

/* The low lanes make half of one block, and the high lanes half of the fourth after it. */
.macro xor_pair half, block, low, high, t
	vinserti128	$1, %xmm\high, %ymm\low, %ymm\t
	vperm2i128	$0x31, %ymm\high, %ymm\low, %ymm\high
	vpaddd		32*\half(STATE), %ymm\t, %ymm\t
	vpaddd		32*\half(STATE), %ymm\high, %ymm\high
	vpxor		32*\half+64*\block(SRC), %ymm\t, %ymm\t
	vpxor		32*\half+64*\block+256(SRC), %ymm\high, %ymm\high
	vmovdqu		%ymm\t, 32*\half+64*\block(DST)
	vmovdqu		%ymm\high, 32*\half+64*\block+256(DST)
.endm

/* Adds the input state to eight words of every block, and XORs them into the data. */
.macro xor_half half, a, b, c, d, e, f, g, h, t
	transpose	\a, \b, \c, \d, \t
	transpose	\e, \f, \g, \h, \t
	xor_pair	\half, 0, \a, \e, \t
	xor_pair	\half, 1, \b, \f, \t
	xor_pair	\half, 2, \c, \g, \t
	xor_pair	\half, 3, \d, \h, \t
.endm

/* Half of a quarter round. Word c is in its slot; ymm10 is free. */
.macro chacha_half a, b, c, d, shuffle, shift
	vpaddd		%ymm\b, %ymm\a, %ymm\a
	vpxor		%ymm\a, %ymm\d, %ymm\d
	vpshufb		\shuffle, %ymm\d, %ymm\d
	vpaddd		SLOT(\c), %ymm\d, %ymm10
	vmovdqa		%ymm10, SLOT(\c)
	vpxor		%ymm10, %ymm\b, %ymm\b
	vpslld		$\shift, %ymm\b, %ymm10
	vpsrld		$32-\shift, %ymm\b, %ymm\b
	vpor		%ymm10, %ymm\b, %ymm\b
.endm

.macro chacha_columns shuffle, shift
	chacha_half	0, 4, 8, 12, \shuffle, \shift
	chacha_half	1, 5, 9, 13, \shuffle, \shift
	chacha_half	2, 6, 10, 14, \shuffle, \shift
	chacha_half	3, 7, 11, 15, \shuffle, \shift
.endm

.macro chacha_diagonals shuffle, shift
	chacha_half	3, 4, 9, 14, \shuffle, \shift
	chacha_half	0, 5, 10, 15, \shuffle, \shift
	chacha_half	1, 6, 11, 12, \shuffle, \shift
	chacha_half	2, 7, 8, 13, \shuffle, \shift
.endm

.text

SYM_FUNC_START(sbx_chacha_xor_vector)
	begin
.Lchacha_blocks:
	load_state
	vpaddd		BLOCKS, %ymm12, %ymm12
.irp n, 8, 9, 10, 11
	vmovdqa		%ymm\n, SLOT(\n)
.endr
	vbroadcasti128	.Lrotate_16(%rip), %ymm8
	vbroadcasti128	.Lrotate_8(%rip), %ymm9

	mov		ROUNDS, %eax
.Lchacha_rounds:
	chacha_columns	%ymm8, 12
	chacha_columns	%ymm9, 7
	chacha_diagonals %ymm8, 12
	chacha_diagonals %ymm9, 7
	sub		$2, %eax
	jnz		.Lchacha_rounds

	vpaddd		BLOCKS, %ymm12, %ymm12
	xor_half	0, 0, 1, 2, 3, 4, 5, 6, 7, 10
.irp n, 8, 9, 10, 11
	vmovdqa		SLOT(\n), %ymm\n
.endr
	xor_half	1, 8, 9, 10, 11, 12, 13, 14, 15, 0
	finish		.Lchacha_blocks
	RET
SYM_FUNC_END(sbx_chacha_xor_vector)

/* Leaves the two parts of (\x + \y) <<< \shift in ymm10 and ymm15. \x may be a slot. */
.macro salsa_sum x, y, shift
	vpaddd		\x, \y, %ymm10
	vpslld		$\shift, %ymm10, %ymm15
	vpsrld		$32-\shift, %ymm10, %ymm10
.endm

.macro salsa_step to, x, y, shift
	salsa_sum	\x, \y, \shift
	vpxor		%ymm15, \to, \to
	vpxor		%ymm10, \to, \to
.endm

.macro salsa_slot_step to, x, y, shift
	salsa_sum	\x, \y, \shift
	vpxor		\to, %ymm15, %ymm15
	vpxor		%ymm10, %ymm15, %ymm15
	vmovdqa		%ymm15, \to
.endm

/* Four quarter rounds, whose first words are always 0, 5, 10 and 15. */
.macro salsa_round b0, c0, d0, b1, c1, d1, b2, c2, d2, b3, c3, d3
	salsa_step	%ymm\b0, %ymm0, %ymm\d0, 7
	salsa_step	%ymm\b1, %ymm5, %ymm\d1, 7
	salsa_step	%ymm\b2, SLOT(10), %ymm\d2, 7
	salsa_step	%ymm\b3, SLOT(15), %ymm\d3, 7
	salsa_step	%ymm\c0, %ymm0, %ymm\b0, 9
	salsa_step	%ymm\c1, %ymm5, %ymm\b1, 9
	salsa_step	%ymm\c2, SLOT(10), %ymm\b2, 9
	salsa_step	%ymm\c3, SLOT(15), %ymm\b3, 9
	salsa_step	%ymm\d2, %ymm\c2, %ymm\b2, 13
	salsa_step	%ymm\d3, %ymm\c3, %ymm\b3, 13
	salsa_step	%ymm\d0, %ymm\c0, %ymm\b0, 13
	salsa_step	%ymm\d1, %ymm\c1, %ymm\b1, 13
	salsa_slot_step	SLOT(10), %ymm\d2, %ymm\c2, 18
	salsa_slot_step	SLOT(15), %ymm\d3, %ymm\c3, 18
	salsa_step	%ymm0, %ymm\d0, %ymm\c0, 18
	salsa_step	%ymm5, %ymm\d1, %ymm\c1, 18
.endm

SYM_FUNC_START(sbx_salsa_xor_vector)
	begin
.Lsalsa_blocks:
	load_state
	vpaddd		BLOCKS, %ymm8, %ymm8
	vmovdqa		%ymm10, SLOT(10)
	vmovdqa		%ymm15, SLOT(15)

	mov		ROUNDS, %eax
.Lsalsa_rounds:
	salsa_round	4, 8, 12,  9, 13, 1,  14, 2, 6,  3, 7, 11
	salsa_round	1, 2, 3,  6, 7, 4,  11, 8, 9,  12, 13, 14
	sub		$2, %eax
	jnz		.Lsalsa_rounds

	vpaddd		BLOCKS, %ymm8, %ymm8
	xor_half	0, 0, 1, 2, 3, 4, 5, 6, 7, 10
	vmovdqa		SLOT(10), %ymm10
	vmovdqa		SLOT(15), %ymm15
	xor_half	1, 8, 9, 10, 11, 12, 13, 14, 15, 0
	finish		.Lsalsa_blocks
	RET
SYM_FUNC_END(sbx_salsa_xor_vector)
