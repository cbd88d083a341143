// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "cli/options.h"
#include "cli/output.h"
#include "core/base/text.h"

#define VALUE_COLUMN	22
#define ESTIMATE_SECONDS 2
#define CLEAR_LINE	"\r\033[K"

static void print_scalar(struct json_object *value)
{
	if (json_object_is_type(value, json_type_boolean))
		fputs(json_object_get_boolean(value) ? "yes" : "no", stdout);
	else
		fputs(value && *json_object_get_string(value) ? json_object_get_string(value) : "-",
		      stdout);
}

static void print_record(struct json_object *record, int indent, bool bullet);

static void print_list(struct json_object *list, int indent, int padding)
{
	size_t i, length = json_object_array_length(list);

	if (length && json_object_is_type(json_object_array_get_idx(list, 0), json_type_object)) {
		putchar('\n');
		for (i = 0; i < length; i++)
			print_record(json_object_array_get_idx(list, i), indent + 4, true);
		return;
	}
	printf("%*s%s", padding, "", length ? "" : "-");
	for (i = 0; i < length; i++) {
		fputs(i ? " " : "", stdout);
		print_scalar(json_object_array_get_idx(list, i));
	}
	putchar('\n');
}

static void print_member(const char *name, struct json_object *value, int indent)
{
	int padding = VALUE_COLUMN - indent - (int)strlen(name);
	char size[SIZE_TEXT];
	const char *letter;

	for (letter = name; *letter; letter++)
		putchar(*letter == '_' ? ' ' : *letter);
	putchar(':');
	if (padding < 1)
		padding = 1;

	if (json_object_is_type(value, json_type_array)) {
		print_list(value, indent, padding);
	} else if (!json_object_is_type(value, json_type_object)) {
		printf("%*s", padding, "");
		print_scalar(value);
		if (!strcmp(name, "sectors"))
			printf(" (%s)",
			       print_size(size, json_object_get_uint64(value) * SECTOR_SIZE));
		putchar('\n');
	} else if (json_object_object_length(value)) {
		putchar('\n');
		print_record(value, indent + 2, false);
	} else {
		printf("%*s-\n", padding, "");
	}
}

static void print_record(struct json_object *record, int indent, bool bullet)
{
	json_object_object_foreach(record, name, value) {
		printf("%*s", indent, bullet ? "- " : "");
		print_member(name, value, indent);
		bullet = false;
	}
}

void output_print(struct json_object *record)
{
	int flags = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
		    JSON_C_TO_STRING_NOSLASHESCAPE;
	const char *text;

	if (!option(OPT_JSON)) {
		print_record(record, 0, false);
		return;
	}
	text = json_object_to_json_string_ext(record, flags);
	if (!text)
		error_fatal(fail_memory());
	puts(text);
}

static const char *cell_text(struct json_object *row, const char *name, char size[SIZE_TEXT])
{
	if (!strcmp(name, "sectors"))
		return row ? print_size(size, facts_get_number(row, name) * SECTOR_SIZE) : "size";
	return row ? facts_get_text(row, name) : name;
}

static int column_width(struct json_object *rows, const char *name)
{
	char size[SIZE_TEXT];
	size_t i, width = strlen(cell_text(NULL, name, size));

	for (i = 0; i < json_object_array_length(rows); i++)
		width = MAX(width, strlen(cell_text(json_object_array_get_idx(rows, i), name, size)));
	return width;
}

/* A @row of NULL is the heading. */
static void print_row(struct json_object *rows, struct json_object *row)
{
	char size[SIZE_TEXT];
	const char *text;
	int padding = 0;

	json_object_object_foreach(json_object_array_get_idx(rows, 0), name, unused) {
		(void)unused;
		text = cell_text(row, name, size);
		printf("%*s", padding, "");
		padding = column_width(rows, name) - strlen(text) + 2;
		for (; *text; text++)
			putchar(row ? *text : toupper(*text));
	}
	putchar('\n');
}

void output_table(struct json_object *record, struct json_object *rows)
{
	size_t i;

	if (option(OPT_JSON)) {
		output_print(record);
		return;
	}
	for (i = 0; i < json_object_array_length(rows); i++) {
		if (!i)
			print_row(rows, NULL);
		print_row(rows, json_object_array_get_idx(rows, i));
	}
}

/* At the pace since the line appeared. */
static void print_time_left(time_t seconds, uint64_t done, uint64_t left)
{
	uint64_t estimate = (double)seconds * left / done;

	fprintf(stderr, ", %" PRIu64 ":%02u:%02u left", estimate / 3600,
		(unsigned int)(estimate / 60 % 60), (unsigned int)(estimate % 60));
}

void output_progress(const char *job, uint64_t done, uint64_t total)
{
	static struct { char job[32]; time_t first, last; uint64_t done; } shown;
	char done_text[SIZE_TEXT], total_text[SIZE_TEXT];
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	if (strncmp(job ?: "", shown.job, sizeof(shown.job) - 1) || done < shown.done) {
		snprintf(shown.job, sizeof(shown.job), "%s", job ?: "");
		shown.first = now.tv_sec;
		shown.done = done;
	} else if (!job || now.tv_sec == shown.last) {
		return;
	}
	shown.last = now.tv_sec;
	if (!isatty(STDERR_FILENO) || option(OPT_BATCH_MODE))
		return;
	fputs(CLEAR_LINE, stderr);
	if (!job)
		return;
	fprintf(stderr, "%s: %.1f%%, %s of %s", job, total ? 100.0 * done / total : 0,
		print_size(done_text, done), print_size(total_text, total));
	if (done > shown.done && done <= total && now.tv_sec - shown.first >= ESTIMATE_SECONDS)
		print_time_left(now.tv_sec - shown.first, done - shown.done, total - done);
}

void output_notice(enum notice kind, const char *text)
{
	output_progress(NULL, 0, 0);
	if (kind != NOTICE_SUCCESS)
		fprintf(stderr, "%s%s\n", kind == NOTICE_WARNING ? "Warning: " : "", text);
	else if (option(OPT_VERBOSE))
		fprintf(option(OPT_JSON) ? stderr : stdout, "%s\n", text);
}

int output_outcome(struct error *err)
{
	enum status status;

	if ((fflush(stdout) || ferror(stdout)) && !err)
		err = fail_errno(errno, "Cannot write the output");
	if (!err)
		return STATUS_OK;
	status = err->status;
	error_free(error_report(err));
	return status;
}
