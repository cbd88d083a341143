// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <spawn.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/capture.h"

/* Returns 0 or an errno. */
static int spawn_into(int fd, const char *const *words, pid_t *child)
{
	posix_spawn_file_actions_t actions;
	int error = posix_spawn_file_actions_init(&actions);

	if (error)
		return error;
	error = posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO);
	if (!error)
		error = posix_spawnp(child, words[0], &actions, NULL, (char **)words, environ);
	posix_spawn_file_actions_destroy(&actions);
	return error;
}

static struct error *run_into(int fd, const char *const *words)
{
	pid_t child = -1;
	int result, error = spawn_into(fd, words, &child);

	if (error)
		return fail_errno(error, "Cannot run %s", words[0]);
	if (TEMP_FAILURE_RETRY(waitpid(child, &result, 0)) < 0)
		return fail_errno(errno, "Cannot wait for a process");
	if (WIFSIGNALED(result))
		return fail(STATUS_USAGE, "A process has died: %s.\n%s has failed.",
			    strsignal(WTERMSIG(result)), words[0]);
	if (WEXITSTATUS(result))
		return fail(STATUS_USAGE, "%s has failed.", words[0]);
	return NULL;
}

/* A pipe would be simpler, but its pages cannot be wiped. */
struct error *capture_run(struct capture *capture, const char *const *words)
{
	struct error *err = scratch_create(&capture->file, SCRATCH_SECRET);

	if (err)
		return err;
	err = run_into(capture->file.fd, words);
	if (err)
		capture_wipe(capture);
	return err;
}

size_t capture_size(const struct capture *capture)
{
	struct stat file;

	return fstat(capture->file.fd, &file) ? 0 : file.st_size;
}

void capture_wipe(struct capture *capture)
{
	scratch_destroy(&capture->file);
}
