// SPDX-License-Identifier: GPL-2.0
/* The strongbox command: finds the verb, checks its usage, and runs it. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/verbs.h"
#include "core/base/error.h"
#include "core/base/util.h"
#include "metadata/disk/format.h"

static const struct verb *const verbs[] = {
	&verb_format,
	&verb_open,
	&verb_close,
	&verb_table,
	&verb_status,
	&verb_dump,
	&verb_switch,
	&verb_pin,
	&verb_unpin,
	&verb_mirror_add,
	&verb_mirror_use,
	&verb_mirror_drop,
	&verb_verify,
	&verb_crypts,
	&verb_benchmark,
	&verb_resize,
	&verb_suspend,
	&verb_resume,
	&verb_key_add,
	&verb_key_change,
	&verb_key_remove,
	&verb_key_test,
	&verb_header_backup,
	&verb_header_restore,
	&verb_erase,
	&verb_counter_probe,
	&verb_counter_provision,
	&verb_counter_release,
	&verb_recover,
	&verb_export,
	&verb_tab_check,
	&verb_tab_open,
	&verb_tab_units,
	&verb_tab_initramfs,
};

static bool in_family(const struct verb *verb, const char *word)
{
	size_t length = strcspn(verb->name, " ");

	return strlen(word) == length && !strncmp(verb->name, word, length);
}

/* Moves @words past the verb that it finds. */
static const struct verb *find_verb(char ***words)
{
	char **word = *words;
	size_t i;

	for (i = 0; word[0] && i < ARRAY_SIZE(verbs); i++) {
		const char *second = strchr(verbs[i]->name, ' ');

		if (!in_family(verbs[i], word[0]))
			continue;
		if (second && (!word[1] || strcmp(second + 1, word[1])))
			continue;
		*words += second ? 2 : 1;
		return verbs[i];
	}
	return NULL;
}

static bool is_family(const char *word)
{
	size_t i;

	for (i = 0; word && i < ARRAY_SIZE(verbs); i++) {
		if (in_family(verbs[i], word))
			return true;
	}
	return false;
}

static void list_verbs(FILE *out, const char *family)
{
	char usage[64];
	size_t i;

	fputs("Usage: strongbox VERB [OPTION...]\n\n", out);
	for (i = 0; i < ARRAY_SIZE(verbs); i++) {
		if (family && !in_family(verbs[i], family))
			continue;
		snprintf(usage, sizeof(usage), "%s %s", verbs[i]->name, verbs[i]->operands);
		fprintf(out, "  %-28s %s\n", usage, verbs[i]->summary);
	}
	fputs("\n`strongbox VERB --help` lists a verb's options. See also strongbox(8).\n", out);
}

static int run_without_verb(const char *word)
{
	if (word && !is_family(word))
		return fail(STATUS_USAGE, "Unknown verb `%s`. Try `strongbox --help`.", word);
	list_verbs(option(OPT_HELP) ? stdout : stderr, word);
	return option(OPT_HELP) ? 0 : STATUS_USAGE;
}

static int run(char **words)
{
	const struct verb *verb = find_verb(&words);
	int count = 0;

	if (option(OPT_VERSION)) {
		printf("strongbox %s (format version %d)\n", SBX_VERSION, SBX_FORMAT_VERSION);
		return 0;
	}
	if (!verb)
		return run_without_verb(words[0]);
	if (option(OPT_HELP)) {
		printf("Usage: strongbox %s [OPTION...] %s\n  %s\n\n", verb->name, verb->operands,
		       verb->summary);
		options_help(verb->options);
		return 0;
	}
	while (words[count])
		count++;
	if (count < verb->least || count > verb->most)
		return fail(STATUS_USAGE, "Usage: strongbox %s [OPTION...] %s", verb->name,
			    verb->operands);
	return options_check(verb->name, verb->options) ?: verb->run(words);
}

/* Were stderr closed, the drive could take its number, and a message would land on it. */
static bool fill_standard_streams(void)
{
	int fd;

	for (fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			return false;
	}
	return true;
}

int main(int argc, char **argv)
{
	int first, status;

	if (!fill_standard_streams())
		return STATUS_USAGE;
	/* The libraries hold keys too, in memory that a core dump would include. */
	prctl(PR_SET_DUMPABLE, 0);

	status = options_parse(argc, argv, &first);
	if (status)
		return status;
	report_set_verbose(option(OPT_VERBOSE));
	status = run(argv + first);
	if ((fflush(stdout) || ferror(stdout)) && !status)
		return fail_errno(errno, "Cannot write the output");
	return status;
}
