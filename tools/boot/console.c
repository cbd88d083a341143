// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <linux/vt.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "boot/console.h"
#include "core/system/wait.h"

#define OPEN_FLAGS	(O_RDWR | O_NOCTTY | O_CLOEXEC)
#define SWITCH_SECONDS	10

static bool is_in_front(const struct console *console)
{
	struct vt_stat state;

	return !ioctl(console->fd, VT_GETSTATE, &state) && state.v_active == console->own;
}

/* VT_WAITACTIVE would wait for ever for a desktop that does not let go. */
static struct error *take_virtual_terminal(struct console *console, int former)
{
	struct patience patience = { .seconds = SWITCH_SECONDS };
	char path[32];
	int fd;

	if (ioctl(console->fd, VT_OPENQRY, &console->own) || console->own < 1)
		return fail(STATUS_BUSY, "No virtual terminal is free to ask on.");
	snprintf(path, sizeof(path), "/dev/tty%d", console->own);
	fd = open(path, OPEN_FLAGS);
	if (fd < 0)
		return fail_errno(errno, "Cannot open %s", path);
	close(console->fd);
	console->fd = fd;
	console->former = former;
	if (ioctl(fd, VT_ACTIVATE, console->own))
		return fail_errno(errno, "Cannot switch to %s", path);
	while (!is_in_front(console)) {
		if (!wait_again(&patience))
			return fail(STATUS_BUSY, "The desktop does not give up the screen for %s.", path);
	}
	return NULL;
}

struct error *console_open(struct console *console)
{
	struct vt_stat state;
	struct error *err = NULL;

	*console = (struct console){ .fd = open("/dev/console", OPEN_FLAGS), .input = -1, .errors = -1 };
	if (console->fd < 0)
		return fail_errno(errno, "Cannot open /dev/console");
	if (!ioctl(console->fd, VT_GETSTATE, &state))
		err = take_virtual_terminal(console, state.v_active);
	if (!err && tcgetattr(console->fd, &console->settings))
		err = fail_errno(errno, "Cannot use /dev/console");
	if (err)
		console_close(console);
	return err;
}

void console_attach(struct console *console)
{
	struct termios lines = console->settings;

	/* A shell on the serial console has left it taking single keys. */
	lines.c_iflag |= ICRNL;
	lines.c_oflag |= OPOST | ONLCR;
	lines.c_lflag = (lines.c_lflag | ICANON) & ~ISIG;
	tcsetattr(console->fd, TCSANOW, &lines);
	console->input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	console->errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	dup2(console->fd, STDIN_FILENO);
	dup2(console->fd, STDERR_FILENO);
}

static void put_back(int saved, int fd)
{
	if (saved < 0)
		return;
	dup2(saved, fd);
	close(saved);
}

void console_close(struct console *console)
{
	if (console->input >= 0)
		tcsetattr(console->fd, TCSAFLUSH, &console->settings);
	put_back(console->input, STDIN_FILENO);
	put_back(console->errors, STDERR_FILENO);
	if (console->former)
		ioctl(console->fd, VT_ACTIVATE, console->former);
	close(console->fd);
}
