/* SPDX-License-Identifier: GPL-2.0 */
/* What the module's assembly takes from the kernel's header of this name. */
#if defined(__AARCH64EL__) && !defined(TOOLS_RESCUE_ASSEMBLER_H)
#define TOOLS_RESCUE_ASSEMBLER_H

.macro adr_l register, symbol
	adrp	\register, \symbol
	add	\register, \register, :lo12:\symbol
.endm

#endif
