// SPDX-License-Identifier: GPL-2.0
/* What the volume tells its user: the status line and the table line. */

#include "../../crypts/table.h"
#include "internal.h"

static const char *const side_states[] = {
	[SBX_SIDE_LIVE] = "live",
	[SBX_SIDE_FILLING] = "filling",
	[SBX_SIDE_ERASING] = "erasing",
};

static const char *const flush_states[] = {
	[SBX_FLUSHES_WORK] = "ok",
	[SBX_FLUSHES_WAIT] = "waiting",
	[SBX_FLUSHES_FAIL] = "failing",
};

static const char *const last_closes[] = {
	[SBX_PHASE_UNKNOWN] = "unknown",
	[SBX_PHASE_RUNNING] = "unclean",
	[SBX_PHASE_CLOSED] = "clean",
};

const char *const sbx_forward_names[SBX_FORWARD_REREAD + 1] = {
	[SBX_FORWARD_OFF] = "off",
	[SBX_FORWARD_WRITE] = "write",
	[SBX_FORWARD_READ] = "read",
	[SBX_FORWARD_REREAD] = "reread",
};

struct snapshot {
	struct sbx_jobs_status jobs;
	struct sbx_policy_status policy;
	struct sbx_io_status io;
	struct sbx_meta_status meta;
};

/* The jobs come first, so that a line which shows a job as over also shows all that it did. */
static void take_snapshot(struct sbx_volume *volume, struct sbx_meta *meta, struct snapshot *now)
{
	sbx_jobs_status(volume->parts.jobs, &now->jobs);
	sbx_policy_status(volume->parts.policy, &now->policy);
	sbx_io_status(volume->parts.io, &now->io);
	sbx_meta_status(meta, &now->meta);
}

static const char *fault_name(const struct snapshot *now)
{
	if (now->meta.error == -ENOSPC || now->io.write_error == -ENOSPC)
		return "no_space";
	return now->meta.error || now->io.write_error ? "io" : "-";
}

static const char *crypt_name_or_dash(unsigned int crypt)
{
	return sbx_crypt_name(crypt) ?: "-";
}

static unsigned int emit_state(struct sbx_volume *volume, struct sbx_meta *meta, char *result,
			       unsigned int maxlen)
{
	unsigned int sz = 0;
	bool has_keys;

	spin_lock(&volume->lock);
	has_keys = volume->given.present;
	spin_unlock(&volume->lock);
	if (!has_keys)
		DMEMIT("locked");
	else if (!meta)
		DMEMIT("ro reason=unopened");
	else if (volume->table.read_only)
		DMEMIT("ro reason=table");
	else if (!sbx_meta_is_writable(meta))
		DMEMIT("ro reason=unsealed");
	else
		DMEMIT("rw");
	return sz;
}

static unsigned int emit_switching(const struct snapshot *now, char *result, unsigned int maxlen,
				   unsigned int sz)
{
	const struct sbx_disk_policy *policy = &now->policy.published;
	const char *separator = "";
	unsigned int i;

	DMEMIT(" sectors=%llu crypt=%s flakes=", now->meta.sectors,
	       crypt_name_or_dash(policy->crypt[policy->read_side]));
	for (i = 1; i < SBX_MAX_CRYPTS; i++) {
		if (!now->meta.flakes[i])
			continue;
		DMEMIT("%s%s:%llu", separator, crypt_name_or_dash(i), now->meta.flakes[i]);
		separator = ",";
	}
	DMEMIT("%s forward=%s pins=%u read_side=%u sides=", *separator ? "" : "-",
	       sbx_forward_names[policy->forward], now->policy.pins, policy->read_side);
	for (i = 0, separator = ""; i < SBX_SIDES; i++) {
		if (policy->side_state[i] == SBX_SIDE_ABSENT)
			continue;
		DMEMIT("%s%u:%s:%s", separator, i, crypt_name_or_dash(policy->crypt[i]),
		       side_states[policy->side_state[i]]);
		separator = ",";
	}
	return sz;
}

static unsigned int emit_figures(struct sbx_volume *volume, const struct snapshot *now,
				 char *result, unsigned int maxlen, unsigned int sz)
{
	const char *warning = volume->counter ? sbx_counter_warning(volume->counter) : NULL;
	const struct sbx_options *options = &volume->table.options;
	const struct sbx_meta_status *meta = &now->meta;

	DMEMIT(" counter=%s counter_warning=%s version=%llu unsealed=%u seal_errors=%llu",
	       options->meta.override == SBX_OVERRIDE_IGNORE ?
		       "ignored" :
		       sbx_counter_kind_name(options->counter.kind),
	       warning ?: "-", meta->version, meta->unsealed_seconds, meta->seal_errors);
	DMEMIT(" spares=%u free_spares=%u integrity_errors=%llu", meta->spares, meta->free_spares,
	       now->io.integrity_errors);
	if (now->io.integrity_errors)
		DMEMIT(" last_bad_sector=%llu", now->io.last_bad_sector);
	else
		DMEMIT(" last_bad_sector=-");
	DMEMIT(" healed=%llu bad_copies=%lld job=%s progress=%llu/%llu job_errors=%llu",
	       now->io.healed, sbx_drive_bad_copies(volume->table.drive),
	       now->jobs.name ?: "none",
	       now->jobs.done, now->jobs.total, now->jobs.errors);
	DMEMIT(" user_blocks=%llu drive_blocks=%llu commits=%llu folds=%llu merges=%llu",
	       now->io.user_sectors / SBX_BLOCK_SECTORS,
	       sbx_drive_sectors_written(volume->table.drive) / SBX_BLOCK_SECTORS,
	       meta->commits, meta->folds, meta->merges);
	DMEMIT(" fault=%s lost_flakes=%llu job_skips=%llu", fault_name(now), meta->lost_flakes,
	       now->jobs.skips);
	DMEMIT(" rekeys=%u rekey=%s", now->jobs.rekeys, now->jobs.rekey ?: "-");
	return sz;
}

static unsigned int emit_window(const char *name, u32 seconds, char *result, unsigned int maxlen,
				unsigned int sz)
{
	if (seconds == SBX_NO_BOUND)
		DMEMIT(" %s=unbounded", name);
	else
		DMEMIT(" %s=%u", name, seconds);
	return sz;
}

static void emit_seals(const struct sbx_meta_status *meta, char *result, unsigned int maxlen,
		       unsigned int sz)
{
	DMEMIT(" counter_state=%s overdue=%u flushes=%s", meta->counter_fails ? "failing" : "ok",
	       meta->overdue_seconds, flush_states[meta->flushes]);
	sz = emit_window("window", meta->window, result, maxlen, sz);
	if (meta->seal_budget < 0)
		DMEMIT(" seal_budget=-");
	else
		DMEMIT(" seal_budget=%d", meta->seal_budget);
	DMEMIT(" last_close=%s", last_closes[meta->last_phase]);
	if (meta->last_phase == SBX_PHASE_RUNNING)
		emit_window("undoable", meta->undoable, result, maxlen, sz);
	else
		DMEMIT(" undoable=-");
}

void sbx_volume_status(struct sbx_volume *volume, char *result, unsigned int maxlen)
{
	struct sbx_meta *meta = sbx_volume_meta(volume);
	unsigned int sz = emit_state(volume, meta, result, maxlen);
	struct snapshot now;

	if (!meta)
		return;
	take_snapshot(volume, meta, &now);
	sz = emit_switching(&now, result, maxlen, sz);
	sz = emit_figures(volume, &now, result, maxlen, sz);
	emit_seals(&now.meta, result, maxlen, sz);
}

void sbx_volume_table(struct sbx_volume *volume, char *result, unsigned int maxlen)
{
	const struct sbx_options *options = &volume->table.options;
	unsigned int sz = 0;

	spin_lock(&volume->lock);
	if (volume->given.text)
		DMEMIT("%s", volume->given.text);
	else
		DMEMIT("%0*d", 2 * SBX_KEY_SIZE, 0);
	spin_unlock(&volume->lock);
	DMEMIT(" %s %llu %s", volume->dev->name, options->offset, options->counter.text);
	if (options->count)
		DMEMIT(" %u%s", options->count, options->text);
}
