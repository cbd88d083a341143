/* SPDX-License-Identifier: GPL-2.0 */
/* What the module's assembly takes from the kernel's headers, and how C may call it. */

#define SYM_FUNC_START(name)	.text; .globl name; .hidden name; .type name, %function; .balign 16; name:
#define SYM_FUNC_END(name)	.size name, . - name
#define ENTRY			SYM_FUNC_START
#define ENDPROC			SYM_FUNC_END
#define RET			ret

/* One object that does not say so would cost the whole tool its branch protection. */
#if defined(__x86_64__) || defined(__i386__)
#include <cet.h>
#elif defined(__ARM_FEATURE_BTI_DEFAULT) && defined(__aarch64__)
.pushsection .note.gnu.property, "a"
	.balign	8
	.long	4, 16, 5		/* the sizes, and NT_GNU_PROPERTY_TYPE_0 */
	.asciz	"GNU"
	.long	0xc0000000, 4, 1, 0	/* GNU_PROPERTY_AARCH64_FEATURE_1_AND: BTI */
.popsection
#elif defined(__ARMEL__)
.arm
#endif

#if defined(__AARCH64EL__)
.macro adr_l register, symbol
	adrp	\register, \symbol
	add	\register, \register, :lo12:\symbol
.endm
#endif

/* Outside the kernel, a function on ARM must keep d8 to d15. It may have five arguments. */
.macro offer name, inner
SYM_FUNC_START(\name)
#if defined(__x86_64__)
	_CET_ENDBR
	jmp	\inner
#elif defined(__AARCH64EL__)
	hint	34			/* bti c */
	stp	x29, x30, [sp, -80]!
	stp	d8, d9, [sp, 16]
	stp	d10, d11, [sp, 32]
	stp	d12, d13, [sp, 48]
	stp	d14, d15, [sp, 64]
	bl	\inner
	ldp	d8, d9, [sp, 16]
	ldp	d10, d11, [sp, 32]
	ldp	d12, d13, [sp, 48]
	ldp	d14, d15, [sp, 64]
	ldp	x29, x30, [sp], 80
	ret
#elif defined(__ARMEL__)
	ldr	ip, [sp]
	vpush	{d8-d15}
	push	{ip, lr}
	bl	\inner
	pop	{ip, lr}
	vpop	{d8-d15}
	bx	lr
#endif
SYM_FUNC_END(\name)
.endm

.pushsection .note.GNU-stack, "", %progbits
.popsection
