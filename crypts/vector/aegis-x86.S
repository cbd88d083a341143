/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The steps of cores/aegis.h that run AES rounds, for VAES and for AES-NI.
 *
 * With VAES, ymm0 to ymm5 hold the state. With AES-NI, which must do without AVX,
 * xmm0 to xmm5 hold one lane and xmm6 to xmm11 the other. Register 12 has the text.
 */

#include <linux/linkage.h>

#define AEGIS		%rdi
#define DST		%rsi
#define SRC		%rdx
#define LEN		%ecx
#define STRIDE		%r8

/* Offsets in struct sbx_aegis. */
#define INPUT		192
#define CONTEXT		320
#define UPDATES		352

/* The three functions, given a unit's macros. Each step takes 32 bytes. */
.macro functions unit
SYM_FUNC_START(sbx_aegis_stir_\unit)
	load_\unit
	mov		UPDATES(AEGIS), LEN
	xor		%eax, %eax
1:	stir_\unit
	add		$32, %eax
	and		$96, %eax
	dec		LEN
	jnz		1b
	store_\unit
	RET
SYM_FUNC_END(sbx_aegis_stir_\unit)

SYM_FUNC_START(sbx_aegis_encrypt_\unit)
	load_\unit
1:	crypt_\unit	12
	add		$32, SRC
	add		$32, DST
	sub		$32, LEN
	jnz		1b
	store_\unit
	RET
SYM_FUNC_END(sbx_aegis_encrypt_\unit)

SYM_FUNC_START(sbx_aegis_decrypt_\unit)
	load_\unit
1:	crypt_\unit	13
	add		$32, SRC
	add		STRIDE, DST
	sub		$32, LEN
	jnz		1b
	store_\unit
	RET
SYM_FUNC_END(sbx_aegis_decrypt_\unit)
.endm

.macro load_vaes
.irp i, 0, 1, 2, 3, 4, 5
	vmovdqu		32*\i(AEGIS), %ymm\i
.endr
.endm

.macro store_vaes
.irp i, 0, 1, 2, 3, 4, 5
	vmovdqu		%ymm\i, 32*\i(AEGIS)
.endr
	/* Far faster than vzeroall. */
.irp i, 0, 1, 2, 3, 4, 5, 12, 13, 14, 15
	vpxor		%xmm\i, %xmm\i, %xmm\i
.endr
	vzeroupper
.endm

/*
 * Each step waits for the last, so the speed is that of the longest chain. Block 0 has
 * the longest, and is therefore kept out of the rounds' keys: the input goes there.
 */
.macro rounds_vaes
	vaesenc		%ymm12, %ymm5, %ymm14
	vaesenc		%ymm5, %ymm4, %ymm5
	vaesenc		%ymm4, %ymm3, %ymm4
	vaesenc		%ymm3, %ymm2, %ymm3
	vaesenc		%ymm2, %ymm1, %ymm2
	vaesenc		%ymm1, %ymm0, %ymm1
	vpxor		%ymm14, %ymm0, %ymm0
.endm

.macro stir_vaes
	vpxor		CONTEXT(AEGIS), %ymm3, %ymm3
	vpxor		CONTEXT(AEGIS), %ymm5, %ymm5
	vmovdqu		INPUT(AEGIS, %rax), %ymm12
	rounds_vaes
.endm

/* The input is in register 12 and the keystream in 13. \plain is 13 when decrypting. */
.macro crypt_vaes plain
	vmovdqu		(SRC), %ymm12
	vpxor		%ymm4, %ymm5, %ymm13
	vpand		%ymm2, %ymm3, %ymm14
	vpxor		%ymm1, %ymm13, %ymm13
	vpxor		%ymm14, %ymm13, %ymm13
	vpxor		%ymm12, %ymm13, %ymm15
	vmovdqu		%ymm15, (DST)
	rounds_vaes
.if \plain == 13
	vpxor		%ymm13, %ymm0, %ymm0
.endif
.endm

/* Runs a macro for each lane, with the lane's offset and registers. */
.macro lanes macro, arguments:vararg
	\macro		0,  %xmm0, %xmm1, %xmm2, %xmm3, %xmm4, %xmm5, \arguments
	\macro		16,  %xmm6, %xmm7, %xmm8, %xmm9, %xmm10, %xmm11, \arguments
.endm

.macro move_lane lane, s0, s1, s2, s3, s4, s5, storing
	.set		.Loffset, \lane
.irp s, \s0, \s1, \s2, \s3, \s4, \s5
.if \storing
	movdqu		\s, .Loffset(AEGIS)
.else
	movdqu		.Loffset(AEGIS), \s
.endif
	.set		.Loffset, .Loffset + 32
.endr
.endm

/* Each round lands in the register of the block before its own. */
.macro update_lane s0, s1, s2, s3, s4, s5, plain
	movdqa		\s5, %xmm14
	aesenc		\s0, %xmm14
	aesenc		\s1, \s0
	aesenc		\s2, \s1
	aesenc		\s3, \s2
	aesenc		\s4, \s3
	aesenc		\s5, \s4
	movdqa		\s4, \s5
	movdqa		\s3, \s4
	movdqa		\s2, \s3
	movdqa		\s1, \s2
	movdqa		\s0, \s1
	movdqa		%xmm14, \s0
	pxor		%xmm\plain, \s0
.endm

.macro stir_lane lane, s0, s1, s2, s3, s4, s5, plain
	movdqu		CONTEXT+\lane(AEGIS), %xmm13
	pxor		%xmm13, \s3
	pxor		%xmm13, \s5
	movdqu		INPUT+\lane(AEGIS, %rax), %xmm\plain
	update_lane	\s0, \s1, \s2, \s3, \s4, \s5, \plain
.endm

.macro crypt_lane lane, s0, s1, s2, s3, s4, s5, plain
	movdqu		\lane(SRC), %xmm12
	movdqa		\s2, %xmm13
	pand		\s3, %xmm13
	pxor		\s1, %xmm13
	pxor		\s4, %xmm13
	pxor		\s5, %xmm13
	pxor		%xmm12, %xmm13
	movdqu		%xmm13, \lane(DST)
	update_lane	\s0, \s1, \s2, \s3, \s4, \s5, \plain
.endm

.macro load_aesni
	lanes		move_lane, 0
.endm

.macro store_aesni
	lanes		move_lane, 1
.irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14
	pxor		%xmm\i, %xmm\i
.endr
.endm

.macro stir_aesni
	lanes		stir_lane, 12
.endm

.macro crypt_aesni plain
	lanes		crypt_lane, \plain
.endm

.text
	functions	vaes
	functions	aesni
