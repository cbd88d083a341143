/* SPDX-License-Identifier: GPL-2.0 */
/* The module's AEGIS on AES instructions, as sbx_aegis_stir_aes() and so on. */

#define SYM_FUNC_START(name)	.text; .globl name; .hidden name; .type name, %function; .balign 16; name:
#define SYM_FUNC_END(name)	.size name, . - name
#define RET			ret

#if defined(__x86_64__)

#include <cet.h>

#include "crypts/vector/aegis-x86.S"

.macro offer step
SYM_FUNC_START(\step\()_aes)
	_CET_ENDBR
	jmp	\step\()_aesni
SYM_FUNC_END(\step\()_aes)
.endm

#elif defined(__AARCH64EL__)

#include "crypts/vector/aegis-arm64.S"

/* Outside the kernel, a function must keep d8 to d15. */
.macro offer step
SYM_FUNC_START(\step\()_aes)
	stp	x29, x30, [sp, -80]!
	stp	d8, d9, [sp, 16]
	stp	d10, d11, [sp, 32]
	stp	d12, d13, [sp, 48]
	stp	d14, d15, [sp, 64]
	bl	\step\()_armv8
	ldp	d8, d9, [sp, 16]
	ldp	d10, d11, [sp, 32]
	ldp	d12, d13, [sp, 48]
	ldp	d14, d15, [sp, 64]
	ldp	x29, x30, [sp], 80
	ret
SYM_FUNC_END(\step\()_aes)
.endm

#else

.macro offer step
.endm

#endif

	offer	sbx_aegis_stir
	offer	sbx_aegis_encrypt
	offer	sbx_aegis_decrypt

.section .note.GNU-stack, "", %progbits
