/* SPDX-License-Identifier: GPL-2.0 */
/* NH for AVX2, on 32 bytes at a time. Pass n adds its products up in ymm<n>. */

#include <linux/linkage.h>

#define KEY		%rdi
#define MESSAGE		%rsi
#define LEN		%edx
#define HASH		%rcx

.text

SYM_FUNC_START(sbx_nh_vector)
.irp n, 0, 1, 2, 3
	vpxor		%ymm\n, %ymm\n, %ymm\n
.endr
1:	vmovdqu		(MESSAGE), %ymm4
.irp n, 0, 1, 2, 3
	vpaddd		16*\n(KEY), %ymm4, %ymm5
	vpunpckhdq	%ymm5, %ymm5, %ymm6
	vpunpckldq	%ymm5, %ymm5, %ymm5
	vpmuludq	%ymm5, %ymm6, %ymm5
	vpaddq		%ymm5, %ymm\n, %ymm\n
.endr
	add		$32, KEY
	add		$32, MESSAGE
	sub		$32, LEN
	jnz		1b

.irp n, 0, 1, 2, 3
	vextracti128	$1, %ymm\n, %xmm4
	vpaddq		%xmm4, %xmm\n, %xmm\n
	vpunpckhqdq	%xmm\n, %xmm\n, %xmm4
	vpaddq		%xmm4, %xmm\n, %xmm\n
	vmovq		%xmm\n, 8*\n(HASH)
.endr
	vzeroall
	RET
SYM_FUNC_END(sbx_nh_vector)
