/* SPDX-License-Identifier: GPL-2.0 */
/* The module's assembly includes the kernel's header of this name. aegis.S defines what it uses. */
