// SPDX-License-Identifier: GPL-2.0
/* What the volume tells its user: the status line, the table line, and what IMA measures. */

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

static const char *const override_names[] = {
	[SBX_OVERRIDE_NONE] = "none",
	[SBX_OVERRIDE_ROLLBACK] = "accept_rollback",
	[SBX_OVERRIDE_REBIND] = "rebind",
	[SBX_OVERRIDE_IGNORE] = "ignore_counter",
};

static const char *const converge_phases[] = {
	[SBX_CONVERGE_IDLE] = "-",
	[SBX_CONVERGE_SWEEPING] = "sweeping",
	[SBX_CONVERGE_ERASING] = "erasing",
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
	struct sbx_counts counts;
};

struct sbx_counts sbx_volume_counts(struct sbx_volume *volume)
{
	struct sbx_counts counts = volume->inherited;
	struct sbx_jobs_status jobs;
	struct sbx_io_status io;

	sbx_jobs_status(volume->parts.jobs, &jobs);
	sbx_io_status(volume->parts.io, &io);
	counts.integrity_errors += io.integrity_errors;
	if (io.integrity_errors)
		counts.last_bad_sector = io.last_bad_sector;
	counts.auth_failures += sbx_alarm_failures(volume);
	counts.healed += io.healed;
	counts.bad_copies += sbx_drive_bad_copies(volume->table.drive);
	counts.job_errors += jobs.errors;
	counts.job_skips += jobs.skips;
	counts.user_sectors += io.user_sectors;
	counts.drive_sectors += sbx_drive_sectors_written(volume->table.drive);
	return counts;
}

/* The jobs come first, so that a line which shows a job as over also shows all that it did. */
static void take_snapshot(struct sbx_volume *volume, struct sbx_meta *meta, struct snapshot *now)
{
	sbx_jobs_status(volume->parts.jobs, &now->jobs);
	sbx_policy_status(volume->parts.policy, &now->policy);
	sbx_io_status(volume->parts.io, &now->io);
	sbx_meta_status(meta, &now->meta);
	now->counts = sbx_volume_counts(volume);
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
	const struct sbx_counts *counts = &now->counts;

	DMEMIT(" counter=%s counter_warning=%s version=%llu unsealed=%u seal_errors=%llu",
	       options->meta.override == SBX_OVERRIDE_IGNORE ?
		       "ignored" :
		       sbx_counter_kind_name(options->counter.kind),
	       warning ?: "-", meta->version, meta->unsealed_seconds, meta->seal_errors);
	DMEMIT(" spares=%u free_spares=%u integrity_errors=%llu", meta->spares, meta->free_spares,
	       counts->integrity_errors);
	if (counts->integrity_errors)
		DMEMIT(" last_bad_sector=%llu", counts->last_bad_sector);
	else
		DMEMIT(" last_bad_sector=-");
	DMEMIT(" healed=%llu bad_copies=%llu job=%s progress=%llu/%llu job_errors=%llu",
	       counts->healed, counts->bad_copies, now->jobs.name ?: "none",
	       now->jobs.done, now->jobs.total, counts->job_errors);
	DMEMIT(" user_blocks=%llu drive_blocks=%llu commits=%llu folds=%llu merges=%llu",
	       counts->user_sectors / SBX_BLOCK_SECTORS, counts->drive_sectors / SBX_BLOCK_SECTORS,
	       meta->commits, meta->folds, meta->merges);
	DMEMIT(" fault=%s lost_flakes=%llu job_skips=%llu auth_failures=%llu", fault_name(now),
	       meta->lost_flakes, counts->job_skips, counts->auth_failures);
	DMEMIT(" converge=%s rekeys=%u rekey=%s", converge_phases[now->policy.published.converge],
	       now->jobs.rekeys, now->jobs.rekey ?: "-");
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

static char yes_or_no(bool value)
{
	return value ? 'y' : 'n';
}

/*
 * Only what the table and the superblock fix, so that equal tables measure alike. The
 * core does not escape it, so it has none of the user's text.
 */
void sbx_volume_measure(struct sbx_volume *volume, char *result, unsigned int maxlen)
{
	const struct sbx_options *options = &volume->table.options;
	const struct sbx_super *super = &volume->table.super;
	unsigned int sz = 0;

	DMEMIT_TARGET_NAME_VERSION(volume->ti->type);
	DMEMIT(",device_name=%s,start=%llu,volume_uuid=%pUb,format=%u", volume->dev->name,
	       options->offset, super->disk->uuid, le32_to_cpu(super->disk->version));
	DMEMIT(",sector_size=%u,flake_size=%u,key_size=%u", sbx_sector_size(&volume->table),
	       sbx_flake_size(&volume->table), SBX_KEY_SIZE);
	DMEMIT(",counter=%s,counter_location=%llu", sbx_counter_kind_name(options->counter.kind),
	       options->counter.location);
	if (options->meta.seal_on_flush)
		DMEMIT(",seal=flush");
	else if (options->meta.seal_is_fixed)
		DMEMIT(",seal=%u", options->meta.seal_seconds);
	else
		DMEMIT(",seal=default");
	DMEMIT(",allow_unsealed=%c,allow_discards=%c,read_only=%c,override=%s;",
	       yes_or_no(options->meta.allow_unsealed), yes_or_no(options->allow_discards),
	       yes_or_no(volume->table.read_only), override_names[options->meta.override]);
}
