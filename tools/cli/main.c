// SPDX-License-Identifier: GPL-2.0
/* The strongbox command: finds the verb, checks its usage, and runs it. */
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/output.h"
#include "cli/verbs.h"
#include "core/base/advice.h"
#include "core/base/parts.h"
#include "counters/backends.h"
#include "metadata/disk/format.h"
#include "rescue/recent.h"
#include "slots/keyslots.h"

#define LEFT_OUT(word, part) \
	(&(const struct verb){ .name = word, .operands = "", .missing_part = part, \
			       .summary = "(left out of this build, with the part `" part "`)" })

static const struct verb *const verbs[] = {
	&verb_format,
#ifdef WITH_CONVERT
	&verb_convert,
	&verb_import,
#else
	LEFT_OUT("convert", "convert"),
	LEFT_OUT("import", "convert"),
#endif
	&verb_adopt,
	&verb_open,
	&verb_close,
	&verb_table,
	&verb_list,
	&verb_status,
	&verb_health,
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
	&verb_rekey,
	&verb_suspend,
	&verb_resume,
	&verb_message,
#ifdef WITH_SLOTS
	&verb_key_add,
	&verb_key_change,
	&verb_key_remove,
	&verb_key_test,
	&verb_key_convert,
	&verb_key_export,
	&verb_header_backup,
	&verb_header_restore,
	&verb_erase,
#else
	LEFT_OUT("key", "slots"),
	LEFT_OUT("header", "slots"),
	LEFT_OUT("erase", "slots"),
#endif
#ifdef WITH_COUNTERS
	&verb_counter_probe,
	&verb_counter_provision,
	&verb_counter_release,
#else
	LEFT_OUT("counter", "counters"),
#endif
	&verb_recover,
#ifdef WITH_RESCUE
	&verb_export,
#else
	LEFT_OUT("export", "rescue"),
#endif
#ifdef WITH_BOOT
	&verb_tab_add,
	&verb_tab_check,
	&verb_tab_open,
	&verb_tab_close,
	&verb_tab_sleep,
	&verb_tab_units,
	&verb_tab_initramfs,
#else
	LEFT_OUT("tab", "boot"),
#endif
};

static void plug_in_parts(void)
{
#ifdef WITH_SLOTS
	parts.slots = &keyslots_luks2;
#endif
#ifdef WITH_COUNTERS
	parts.counters[SBX_COUNTER_RPMB] = &counter_rpmb;
	parts.counters[SBX_COUNTER_DEV] = &counter_device;
	parts.counters[SBX_COUNTER_TEE] = &counter_tee;
#endif
#ifdef WITH_TPM
	parts.counters[SBX_COUNTER_TPM] = &counter_tpm;
#endif
#ifdef WITH_RESCUE
	parts.rescue = &rescue_recent;
#endif
}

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

static bool verb_takes(char **words, const char *name)
{
	const struct verb *verb = find_verb(&words);

	return verb && options_have(verb->options, name);
}

/* An advised command needs the keys that this one was given. */
static void prepare_advice(void)
{
	const enum option_id *id = OPTIONS(OPT_KEY_FILE, OPT_KEYFILE_OFFSET, OPT_KEYFILE_SIZE,
					   OPT_VOLUME_KEY_FILE, OPT_VOLUME_KEY_KEYRING,
					   OPT_RPMB_KEY_FILE, OPT_TPM_OWNER_FILE);

	advice_learn_verbs(verb_takes);
	for (; *id; id++)
		advice_repeat(option_name(*id), option(*id));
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

static struct error *run_without_verb(const char *word)
{
	if (word && !is_family(word))
		return fail(STATUS_USAGE, "Unknown verb `%s`. Try `strongbox --help`.", word);
	list_verbs(option(OPT_HELP) ? stdout : stderr, word);
	if (option(OPT_HELP))
		return NULL;
	return fail(STATUS_USAGE, "%s", "");
}

static struct error *refuse_left_out(const struct verb *verb)
{
	char what[32];

	snprintf(what, sizeof(what), "`strongbox %s`", verb->name);
	return fail_no_part(verb->missing_part, what);
}

static struct error *run_verb(char **words)
{
	const struct verb *verb = find_verb(&words);
	int count = 0;
	struct error *err;

	if (option(OPT_VERSION)) {
		printf("strongbox %s (format version %d)\n", SBX_VERSION, SBX_FORMAT_VERSION);
		return NULL;
	}
	if (!verb)
		return run_without_verb(words[0]);
	if (verb->missing_part)
		return refuse_left_out(verb);
	if (option(OPT_HELP)) {
		printf("Usage: strongbox %s [OPTION...] %s\n  %s\n\n", verb->name, verb->operands,
		       verb->summary);
		options_help(verb->options);
		return NULL;
	}
	while (words[count])
		count++;
	if (count < verb->least || count > verb->most)
		return fail(STATUS_USAGE, "Usage: strongbox %s [OPTION...] %s", verb->name,
			    verb->operands);
	err = options_check(verb->name, verb->options);
	if (err)
		return err;
	prepare_advice();
	return verb->run(words);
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
	struct error *err;
	int first;

	if (!fill_standard_streams())
		return STATUS_USAGE;
	/* The libraries hold keys too, in memory that a core dump would include. */
	prctl(PR_SET_DUMPABLE, 0);
	notice_listen(output_notice);
	plug_in_parts();

	err = options_parse(argc, argv, &first);
	if (!err)
		err = run_verb(argv + first);
	return output_outcome(err);
}
