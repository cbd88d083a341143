// SPDX-License-Identifier: GPL-2.0
/* The output of the systemd generator: drop-ins and links for instances of strongbox@.service. */
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "boot/boot.h"
#include "core/mapping/name.h"

#define TEMPLATE	"strongbox@.service"
#define SUPPLICANT	"tee-supplicant.service"
/* Leaves room for the longest additions, such as ".device.requires". */
#define MAX_INSTANCE	(NAME_MAX - 16)
#define ESCAPED_ROOM	(MAX_INSTANCE + sizeof("\\xNN"))

/* What systemd-escape gives; with --path, if @text is one. False if that is too long. */
static bool escape(const char *text, char escaped[ESCAPED_ROOM])
{
	char *next = escaped;

	for (text += strspn(text, "/"); *text && next - escaped <= MAX_INSTANCE; text++) {
		if (*text == '/')
			*next++ = '-';
		else if (isalnum((unsigned char)*text) ||
			 strchr(next > escaped ? ":_." : ":_", *text))
			*next++ = *text;
		else
			next += sprintf(next, "\\x%02x", (unsigned char)*text);
	}
	*next = '\0';
	return next - escaped <= MAX_INSTANCE;
}

struct names {
	char instance[ESCAPED_ROOM];
	char node[ESCAPED_ROOM];
};

static struct error *make_names(const struct tab_entry *entry, struct names *names)
{
	char node[NAME_PATH_SIZE];

	if (!escape(entry->name, names->instance) ||
	    !escape(mapping_path(entry->name, node), names->node))
		return fail(STATUS_USAGE, "The name %s is too long for a systemd unit.", entry->name);
	return NULL;
}

struct error *boot_check_units(const struct tab_entry *entry)
{
	struct names names;

	return make_names(entry, &names);
}

/* Whatever provides @path starts before the volume, and stops after it. */
static void print_need(FILE *out, const char *path)
{
	char escaped[ESCAPED_ROOM];

	if (!path || path[0] != '/')
		return;
	if (boot_is_device(path)) {
		if (escape(path, escaped))
			fprintf(out, "After=blockdev@%s.target\n", escaped);
		return;
	}
	fputs("RequiresMountsFor=\"", out);
	for (; *path; path++) {
		if (strchr("\"\\%", *path))
			fputc(*path == '%' ? '%' : '\\', out);
		fputc(*path, out);
	}
	fputs("\"\n", out);
}

static const char *target_of(const struct tab_entry *entry)
{
	return entry->option[TAB_NETDEV] ? "remote-fs.target" : "sysinit.target";
}

/* A TPM may be OP-TEE's too, and then it appears only once the supplicant has started. */
static bool may_need_supplicant(const struct tab_entry *entry)
{
	return entry->counter.kind == SBX_COUNTER_TEE || entry->counter.kind == SBX_COUNTER_TPM;
}

static void print_order(FILE *out, const struct tab_entry *entry, const struct names *names)
{
	fprintf(out, "Wants=blockdev@%s.target\nBefore=blockdev@%s.target\n", names->node,
		names->node);
	if (!entry->option[TAB_NOFAIL] && !entry->option[TAB_NOAUTO])
		fprintf(out, "Before=%s\n", target_of(entry));
	if (entry->option[TAB_NETDEV])
		fputs("Wants=network-online.target\n"
		      "After=network-online.target remote-fs-pre.target\n", out);
	if (may_need_supplicant(entry))
		fputs("Wants=strongbox-seal.service\nAfter=strongbox-seal.service\n", out);
	if (entry->counter.kind == SBX_COUNTER_TEE)
		fputs("Wants=" SUPPLICANT "\n", out);
	/* The root stays mounted to the end, when the module seals it. */
	if (entry->option[TAB_INITRAMFS])
		return;
	fputs("Conflicts=umount.target\n", out);
	print_need(out, entry->device);
	print_need(out, entry->key_file);
	print_need(out, entry->option[TAB_RPMB_KEY_FILE]);
	if (entry->counter.kind == SBX_COUNTER_DEV)
		print_need(out, entry->counter.device);
}

/* Makes the directory <unit><suffix>, and gives the path of @file in it. */
static struct error *place(char path[PATH_MAX], const char *unit, const char *suffix,
			   const char *file)
{
	int length = snprintf(path, PATH_MAX, "%s%s", unit, suffix);

	if (mkdir(path, 0755) && errno != EEXIST)
		return fail_errno(errno, "Cannot make %s", path);
	snprintf(path + length, PATH_MAX - length, "/%s", file);
	return NULL;
}

static struct error *begin_drop_in(FILE **out, const char *unit, const char *suffix)
{
	char path[PATH_MAX];
	struct error *err = place(path, unit, suffix, "strongboxtab.conf");

	if (err)
		return err;
	*out = fopen(path, "we");
	if (!*out)
		return fail_errno(errno, "Cannot create %s", path);
	fputs("[Unit]\n", *out);
	return NULL;
}

static struct error *end_drop_in(FILE *out)
{
	if (fclose(out))
		return fail_errno(errno, "Cannot write a unit");
	return NULL;
}

/* systemd goes by the link's name, and finds the template on its own path. */
static struct error *link_service(const char *service, const char *unit, const char *suffix)
{
	char path[PATH_MAX];
	struct error *err = place(path, unit, suffix, service);

	if (!err && symlink("../" TEMPLATE, path) && errno != EEXIST)
		return fail_errno(errno, "Cannot create %s", path);
	return err;
}

/* A mount waits for as long as someone takes to type, and fails when the service does. */
static struct error *tie_device(const struct tab_entry *entry, const char *service, const char *node)
{
	FILE *out = NULL;
	struct error *err = link_service(service, node, ".device.requires");

	if (err || entry->option[TAB_NOFAIL])
		return err;
	err = begin_drop_in(&out, node, ".device.d");
	if (err)
		return err;
	fputs("JobTimeoutSec=infinity\nJobRunningTimeoutSec=infinity\n", out);
	return end_drop_in(out);
}

/* It exits if a caller is killed while it answers, as one is whose time runs out just then. */
static struct error *keep_supplicant(const char *unit, const char *order)
{
	FILE *out = NULL;
	struct error *err = begin_drop_in(&out, unit, ".d");

	if (err)
		return err;
	fprintf(out, "%s[Service]\nRestart=always\n", order);
	return end_drop_in(out);
}

/* Debian's unit would start after the filesystems, and stop before them. OP-TEE's own does not. */
static struct error *tie_supplicants(void)
{
	struct error *err = keep_supplicant("tee-supplicant@.service", "");

	if (err)
		return err;
	return keep_supplicant(SUPPLICANT,
			       "DefaultDependencies=no\nIgnoreOnIsolate=yes\n"
			       "Wants=modprobe@optee.service\nAfter=modprobe@optee.service\n"
			       "Conflicts=shutdown.target\nBefore=shutdown.target\n");
}

struct error *boot_write_units(const struct tab_entry *entry)
{
	char service[sizeof(TEMPLATE) + ESCAPED_ROOM];
	struct names names;
	FILE *out = NULL;
	struct error *err = make_names(entry, &names);

	if (err)
		return err;
	snprintf(service, sizeof(service), "strongbox@%s.service", names.instance);
	err = begin_drop_in(&out, service, ".d");
	if (err)
		return err;
	print_order(out, entry, &names);
	err = end_drop_in(out);
	if (!err && !entry->option[TAB_NOAUTO])
		err = link_service(service, target_of(entry), ".wants");
	if (!err && may_need_supplicant(entry))
		err = tie_supplicants();
	if (err)
		return err;
	return tie_device(entry, service, names.node);
}

/* An image cannot be written to a locked volume, so those that mix the two only sleep. */
struct error *boot_write_sleep_units(const char *hook)
{
	static const char *const services[] = {
		"systemd-suspend.service",
		"systemd-hybrid-sleep.service",
		"systemd-suspend-then-hibernate.service",
	};
	struct error *err = NULL;
	FILE *out = NULL;
	size_t i;

	if (hook[0] != '/' || strpbrk(hook, " \t\n\"'\\%$;"))
		return fail(STATUS_USAGE, "The sleep hook is a full path that needs no quotes.");
	for (i = 0; i < ARRAY_SIZE(services) && !err; i++) {
		err = begin_drop_in(&out, services[i], ".d");
		if (err)
			break;
		fprintf(out, "[Service]\nExecStart=\nExecStart=%s\n", hook);
		err = end_drop_in(out);
	}
	return err;
}
