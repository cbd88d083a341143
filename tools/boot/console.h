/* SPDX-License-Identifier: GPL-2.0 */
/* A terminal to ask on while the desktop is frozen: a virtual one, or else the serial console. */
#ifndef TOOLS_BOOT_CONSOLE_H
#define TOOLS_BOOT_CONSOLE_H

#include <termios.h>

#include "core/base/error.h"

struct console {
	int fd;
	int own, former;	/* virtual terminals, or 0 */
	struct termios settings;
	int input, errors;	/* what console_attach() has displaced, or -1 */
};

/* Also brings it to the front, which a desktop must be running to allow. */
struct error *console_open(struct console *console);
/* Makes it this process's terminal for questions and messages. */
void console_attach(struct console *console);
/* Puts all back as it was. */
void console_close(struct console *console);

#endif
