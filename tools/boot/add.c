// SPDX-License-Identifier: GPL-2.0
/* Adds a volume's line to the strongboxtab. The file's other bytes stay as they are. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "boot/boot.h"
#include "core/base/advice.h"
#include "core/base/notice.h"
#include "core/mapping/name.h"
#include "core/system/lock.h"
#include "core/system/replace.h"
#include "core/trust/trust.h"

#define UPDATE_INITRAMFS	"/usr/sbin/update-initramfs"
#define DRACUT			"/usr/bin/dracut"

struct file {
	char path[PATH_MAX];	/* past any link */
	int directory;		/* locked, since the file itself gets replaced */
	struct stat status;
	char *text;
};

static struct error *read_text(struct file *file)
{
	FILE *in = fopen(file->path, "re");
	struct error *err = NULL;
	size_t room = 0;

	if (!in)
		return fail_errno(errno, "Cannot open %s", file->path);
	/* tab_load() refuses a file with a NUL. */
	if (getdelim(&file->text, &room, '\0', in) < 0) {
		free(file->text);
		file->text = NULL;
	}
	if (ferror(in) || (!file->text && !feof(in)))
		err = fail_errno(errno, "Cannot read %s", file->path);
	fclose(in);
	return err;
}

/* Call close_file() afterwards, even on failure. */
static struct error *open_file(struct file *file, const char *path)
{
	struct error *err;

	*file = (struct file){ .status = { .st_mode = 0644, .st_uid = -1, .st_gid = -1 } };
	if (!realpath(path, file->path))
		snprintf(file->path, sizeof(file->path), "%s", path);
	file->directory = open(dirname(strdupa(file->path)), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (file->directory < 0)
		return fail_errno(errno, "Cannot open the directory of %s", path);
	err = lock_file(file->directory, path);
	if (err)
		return err;
	if (stat(file->path, &file->status))
		return errno == ENOENT ? NULL : fail_errno(errno, "Cannot examine %s", path);
	if (!S_ISREG(file->status.st_mode))
		return fail(STATUS_USAGE, "%s is not a regular file.", path);
	return read_text(file);
}

static void close_file(struct file *file)
{
	if (file->directory >= 0)
		close(file->directory);
	free(file->text);
}

static bool lacks_last_newline(const char *text)
{
	return text && *text && text[strlen(text) - 1] != '\n';
}

static unsigned int next_line_number(const char *text)
{
	unsigned int number = 1 + lacks_last_newline(text);

	for (; text && *text; text++)
		number += *text == '\n';
	return number;
}

static struct error *append(const struct file *file, const char *line)
{
	const char *old = file->text ?: "", *end = strstr(old, "\r\n") ? "\r\n" : "\n";
	int error = replace_file(file->path, &file->status, "%s%s%s%s", old,
				 lacks_last_newline(old) ? end : "", line, end);

	return error ? fail_errno(error, "Cannot write %s", file->path) : NULL;
}

/* From the user, the volume's open mapping, or the ledger. */
static struct error *choose_counter(struct volume *volume, const struct new_entry *new,
				    struct standing *standing, char text[SBX_COUNTER_TEXT])
{
	struct table_settings settings = { .has_counter = new->counter };
	struct table table;
	struct error *err = NULL;
	char device[PATH_MAX];

	if (new->counter)
		err = counter_parse(&settings.counter, new->counter);
	else
		settings.has_counter = boot_counter_in_use(new->name, volume->drive.path,
							   &settings.counter);
	if (err)
		return err;
	table_init(&table, volume, &settings);
	err = trust_choose_counter(&table, NULL, standing);
	if (err)
		return err;
	if (table.counter.kind == SBX_COUNTER_DEV) {
		boot_name_device(table.counter.device, device);
		if (strlen(device) >= sizeof(table.counter.device))
			return fail(STATUS_USAGE, "%s is too long a name for a counter.", device);
		strcpy(table.counter.device, device);
	}
	return counter_print(&table.counter, text);
}

/* Links stay, since the one under /dev/disk is the name that lasts. */
static void print_key_file(FILE *out, const char *path)
{
	char directory[PATH_MAX];

	if (path && path[0] != '/' && getcwd(directory, sizeof(directory))) {
		line_print_word(out, directory, ",");
		fputs(directory[1] ? "/" : "", out);
	}
	line_print_word(out, path ?: "none", ",");
}

static char *compose(const struct new_entry *new, const char *drive, const char *counter)
{
	char *line;
	size_t size;
	FILE *out = open_memstream(&line, &size);

	if (!out)
		error_fatal(fail_memory());
	line_print_word(out, new->name, ",");
	fputc(' ', out);
	line_print_word(out, drive, ",");
	fputc(' ', out);
	print_key_file(out, new->key_file);
	fputs(" counter=", out);
	line_print_word(out, counter, "");
	if (new->options && *new->options) {
		fputc(',', out);
		line_print_word(out, new->options, ",");
	}
	if (fclose(out))
		error_fatal(fail_memory());
	return line;
}

static void say_what_is_next(struct error *news, const struct tab_entry *entry)
{
	struct devmapper_device device;

	if (entry->option[TAB_INITRAMFS] && access(UPDATE_INITRAMFS, X_OK) && !access(DRACUT, X_OK))
		advise(news, "To have dracut rebuild the initramfs", "dracut --force --regenerate-all");
	else if (entry->option[TAB_INITRAMFS])
		advise(news, "To rebuild the initramfs", "update-initramfs -u -k all");
	else if (failed(devmapper_status(entry->name, &device)) || !device.exists)
		advise(news, "To open it now", "strongbox tab open %s", entry->name);
	error_free(error_report(news));
}

/* Another name for the drive, such as its label, would get past boot_check_line(). */
static struct error *need_unlisted(const struct tab *tab, const struct tab_entry *entry,
				   const struct volume *volume)
{
	const struct tab_entry *other = tab_find_drive(tab, volume);

	if (!other || other == entry || other->option[TAB_NOAUTO] || entry->option[TAB_NOAUTO])
		return NULL;
	return fail(STATUS_BUSY, "Line %u opens that drive already, as %s.", other->line->number,
		    other->name);
}

static struct error *add_line(struct tab *tab, const struct file *file, const char *line,
			      const struct volume *volume, const struct standing *standing)
{
	const struct tab_entry *entry;
	struct error *err;

	err = tab_append(tab, line, next_line_number(file->text), &entry);
	if (err)
		return err;
	if (standing->is_copy && !entry->option[TAB_READONLY])
		return fail(STATUS_BUSY, "%s is a copy of the volume, so it would not open for writing.",
			    volume->drive.path);
	err = need_unlisted(tab, entry, volume);
	if (err)
		return err;
	err = boot_check_line(tab, entry);
	if (err)
		return err;
	err = append(file, line);
	if (!err)
		say_what_is_next(fail(STATUS_OK, "Added to %s:\n  %s", tab->path, line), entry);
	return err;
}

static struct error *add_volume(struct tab *tab, const struct file *file,
				const struct new_entry *new, struct volume *volume)
{
	const struct tab_entry *twin = tab_find(tab, new->name);
	char drive[PATH_MAX], counter[SBX_COUNTER_TEXT], *line;
	struct standing standing;
	struct error *err;

	err = choose_counter(volume, new, &standing, counter);
	if (err)
		return err;
	boot_name_drive(volume, new->drive, drive);
	line = compose(new, drive, counter);
	if (!twin)
		err = add_line(tab, file, line, volume, &standing);
	else if (!strcmp(twin->line->text, line))
		say_what_is_next(fail(STATUS_OK, "%s has that line already.", tab->path), twin);
	else
		err = fail(STATUS_BUSY, "The name %s is taken by line %u.", twin->name,
			   twin->line->number);
	free(line);
	return err;
}

struct error *boot_add(const struct new_entry *request)
{
	struct new_entry new = *request;
	struct volume volume = {};
	struct tab tab = {};
	struct error *err;
	struct file file;

	err = mapping_name(&new.name);
	if (err)
		return err;
	err = open_file(&file, tab_path());
	/* A bad line may be this very volume's. */
	if (!err)
		err = tab_load(&tab);
	if (!err)
		err = volume_find(&volume, new.drive, 0);
	if (!err)
		err = add_volume(&tab, &file, &new, &volume);
	volume_close(&volume);
	tab_free(&tab);
	close_file(&file);
	return err;
}
