/* SPDX-License-Identifier: GPL-2.0 */
/* The module's assembly includes the kernel's header of this name. prelude.S has what it uses. */
