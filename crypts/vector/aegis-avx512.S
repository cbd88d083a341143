/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The steps of cores/aegis.h that run AES rounds, for two messages at once: one in
 * each half of AVX-512's registers. The chains are those of aegis-x86.S.
 *
 *	zmm0-zmm5	the states
 *	zmm6		the input
 *	zmm7		the keystream, or the context
 *	zmm8		scratch
 */

#include <linux/linkage.h>

#define AEGIS		%rdi
#define DST0		%rsi
#define SRC0		%rdx
#define LEN		%ecx
#define STRIDE		%r8
#define DST1		%r9
#define SRC1		%r10
#define SOON0		%r11
#define SOON1		%rax

/* Offsets in struct sbx_aegis, and its size. */
#define INPUT		192
#define CONTEXT		320
#define UPDATES		352
#define SECOND		360

/* The truth tables of a ^ b ^ c, and of (a & b) ^ c. */
#define XOR_XOR		0x96
#define AND_XOR		0x6a

.macro load_halves i, first, second
	vmovdqu		\first, %ymm\i
	vinserti64x4	$1, \second, %zmm\i, %zmm\i
.endm

.macro store_halves i, first, second
	vmovdqu		%ymm\i, \first
	vextracti64x4	$1, %zmm\i, \second
.endm

.macro load_states
.irp i, 0, 1, 2, 3, 4, 5
	load_halves	\i, 32*\i(AEGIS), SECOND+32*\i(AEGIS)
.endr
.endm

.macro store_states
.irp i, 0, 1, 2, 3, 4, 5
	store_halves	\i, 32*\i(AEGIS), SECOND+32*\i(AEGIS)
.endr
.irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8
	vpxor		%xmm\i, %xmm\i, %xmm\i
.endr
	vzeroupper
.endm

/* Leaves in zmm8 what block 0 has yet to take. */
.macro rounds
	vaesenc		%zmm6, %zmm5, %zmm8
	vaesenc		%zmm5, %zmm4, %zmm5
	vaesenc		%zmm4, %zmm3, %zmm4
	vaesenc		%zmm3, %zmm2, %zmm3
	vaesenc		%zmm2, %zmm1, %zmm2
	vaesenc		%zmm1, %zmm0, %zmm1
.endm

/* DST0 and SRC0 come as arrays of pointers. */
.macro crypt decrypting
	mov		8(DST0), DST1
	mov		(DST0), DST0
	mov		8(SRC0), SRC1
	mov		16(SRC0), SOON0
	mov		24(SRC0), SOON1
	mov		(SRC0), SRC0
	load_states
1:	load_halves	6, (SRC0), (SRC1)
	vmovdqa64	%zmm2, %zmm7
	vpternlogq	$AND_XOR, %zmm1, %zmm3, %zmm7
	vpternlogq	$XOR_XOR, %zmm4, %zmm5, %zmm7
	vpxorq		%zmm6, %zmm7, %zmm8
	store_halves	8, (DST0), (DST1)
	rounds
.if \decrypting
	vpternlogq	$XOR_XOR, %zmm7, %zmm8, %zmm0
.else
	vpxorq		%zmm8, %zmm0, %zmm0
.endif
	prefetcht0	(SOON0)
	prefetcht0	(SOON1)
.irp pointer, SRC0, SRC1, SOON0, SOON1
	add		$32, \pointer
.endr
	add		STRIDE, DST0
	add		STRIDE, DST1
	sub		$32, LEN
	jnz		1b
	store_states
.endm

.text

SYM_FUNC_START(sbx_aegis_stir_pair)
	load_states
	load_halves	7, CONTEXT(AEGIS), SECOND+CONTEXT(AEGIS)
	mov		UPDATES(AEGIS), LEN
	mov		AEGIS, %rax
	lea		128(AEGIS), %rdx
1:	vpxorq		%zmm7, %zmm3, %zmm3
	vpxorq		%zmm7, %zmm5, %zmm5
	load_halves	6, INPUT(%rax), SECOND+INPUT(%rax)
	rounds
	vpxorq		%zmm8, %zmm0, %zmm0
	add		$32, %rax
	cmp		%rdx, %rax
	cmove		AEGIS, %rax
	dec		LEN
	jnz		1b
	store_states
	RET
SYM_FUNC_END(sbx_aegis_stir_pair)

SYM_FUNC_START(sbx_aegis_encrypt_pair)
	mov		$32, STRIDE
	crypt		0
	RET
SYM_FUNC_END(sbx_aegis_encrypt_pair)

SYM_FUNC_START(sbx_aegis_decrypt_pair)
	crypt		1
	RET
SYM_FUNC_END(sbx_aegis_decrypt_pair)
