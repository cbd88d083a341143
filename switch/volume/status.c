// SPDX-License-Identifier: GPL-2.0
/* What the volume tells its user: the status line, the table line, events and damage. */

#include "../../crypts/table.h"
#include "../volume.h"

static const char *const side_states[] = {
	[SBX_SIDE_LIVE] = "live",
	[SBX_SIDE_FILLING] = "filling",
	[SBX_SIDE_ERASING] = "erasing",
};

void sbx_raise_event(struct sbx_volume *volume)
{
	schedule_work(&volume->event_work);
}

void sbx_note_bad_flakes(struct sbx_volume *volume, u64 nugget, struct sbx_mask bad)
{
	sector_t sector;
	bool first;

	if (!sbx_mask_any(bad))
		return;
	sector = sbx_flake_sector(volume, nugget, sbx_mask_next(bad, 0));
	spin_lock(&volume->lock);
	first = !volume->integrity_errors;
	volume->integrity_errors += sbx_mask_weight(bad);
	volume->last_bad_sector = sector;
	spin_unlock(&volume->lock);
	DMERR_LIMIT("%s: integrity error at sector %llu: %u flake(s) changed or lost", volume->name,
		    sector, sbx_mask_weight(bad));
	if (first)
		sbx_raise_event(volume);
}

void sbx_note_write_error(struct sbx_volume *volume, sector_t sector, int error)
{
	bool news;

	spin_lock(&volume->lock);
	news = volume->write_error != error;
	WRITE_ONCE(volume->write_error, error);
	volume->refused_sector = sector;
	spin_unlock(&volume->lock);
	if (!news)
		return;
	DMERR_LIMIT("%s: the drive %s", volume->name,
		    error == -ENOSPC ? "is out of space" : "has failed a write");
	sbx_raise_event(volume);
}

/* A full drive still takes the writes that it has space for, and older loop devices say -EIO. */
void sbx_note_write(struct sbx_volume *volume, sector_t sector, sector_t sectors, bool fresh)
{
	bool over;

	if (!READ_ONCE(volume->write_error))
		return;
	spin_lock(&volume->lock);
	over = fresh || volume->refused_sector - sector < sectors ||
	       (volume->write_error == -EIO && !volume->drive.is_loop);
	if (over)
		WRITE_ONCE(volume->write_error, 0);
	spin_unlock(&volume->lock);
	if (!over)
		return;
	sbx_meta_drive_is_back(volume->meta);
	sbx_raise_event(volume);
}

static const char *fault_of(const struct sbx_volume *volume, const struct sbx_meta_status *status)
{
	if (status->error == -ENOSPC || volume->write_error == -ENOSPC)
		return "no_space";
	return status->error || volume->write_error ? "io" : "-";
}

static const char *name_of(unsigned int crypt)
{
	return sbx_crypt_name(crypt) ?: "-";
}

static unsigned int emit_state(struct sbx_volume *volume, struct sbx_meta *meta, char *result,
			       unsigned int maxlen)
{
	const char *reason = NULL;
	unsigned int sz = 0;

	if (!meta)
		reason = "unopened";
	else if (volume->read_only)
		reason = "table";
	else if (!sbx_meta_is_writable(meta))
		reason = "unsealed";
	if (!volume->secrets.present)
		DMEMIT("locked");
	else if (reason)
		DMEMIT("ro reason=%s", reason);
	else
		DMEMIT("rw");
	return sz;
}

static unsigned int emit_switching(struct sbx_volume *volume, const struct sbx_meta_status *status,
				   char *result, unsigned int maxlen, unsigned int sz)
{
	const struct sbx_disk_policy *policy = &volume->policy;
	const char *separator = "";
	unsigned int i;

	DMEMIT(" sectors=%llu crypt=%s flakes=", status->sectors,
	       name_of(policy->crypt[policy->read_side]));
	for (i = 1; i < SBX_MAX_CRYPTS; i++) {
		if (!status->flakes[i])
			continue;
		DMEMIT("%s%s:%llu", separator, name_of(i), status->flakes[i]);
		separator = ",";
	}
	DMEMIT("%s forward=%s pins=%u read_side=%u sides=", *separator ? "" : "-",
	       sbx_forward_names[policy->forward], volume->pins->count, policy->read_side);
	for (i = 0, separator = ""; i < SBX_SIDES; i++) {
		if (policy->side_state[i] == SBX_SIDE_ABSENT)
			continue;
		DMEMIT("%s%u:%s:%s", separator, i, name_of(policy->crypt[i]),
		       side_states[policy->side_state[i]]);
		separator = ",";
	}
	return sz;
}

static unsigned int emit_figures(struct sbx_volume *volume, const struct sbx_meta_status *status,
				 char *result, unsigned int maxlen, unsigned int sz)
{
	const struct sbx_options *options = &volume->options;
	const char *warning = volume->counter ? sbx_counter_warning(volume->counter) : NULL;

	DMEMIT(" counter=%s counter_warning=%s version=%llu unsealed=%u seal_errors=%llu",
	       options->meta.override == SBX_OVERRIDE_IGNORE ?
	       "ignored" : sbx_counter_kind_name(options->counter.kind),
	       warning ?: "-", status->version, status->unsealed_seconds, status->seal_errors);
	DMEMIT(" spares=%u free_spares=%u integrity_errors=%llu", status->spares,
	       status->free_spares, volume->integrity_errors);
	if (volume->integrity_errors)
		DMEMIT(" last_bad_sector=%llu", volume->last_bad_sector);
	else
		DMEMIT(" last_bad_sector=-");
	DMEMIT(" healed=%llu bad_copies=%lld job=%s progress=%llu/%llu job_errors=%llu",
	       volume->healed, atomic64_read(&volume->drive.bad_copies),
	       volume->jobs.name ?: "none", volume->jobs.done, volume->jobs.total,
	       volume->jobs.errors);
	DMEMIT(" user_blocks=%llu drive_blocks=%llu commits=%llu folds=%llu merges=%llu",
	       (u64)atomic64_read(&volume->user_sectors) / SBX_BLOCK_SECTORS,
	       (u64)atomic64_read(&volume->drive.sectors_written) / SBX_BLOCK_SECTORS,
	       status->commits, status->folds, status->merges);
	DMEMIT(" fault=%s lost_flakes=%llu job_skips=%llu", fault_of(volume, status),
	       status->lost_flakes, volume->jobs.skips);
	return sz;
}

void sbx_volume_status(struct sbx_volume *volume, char *result, unsigned int maxlen)
{
	struct sbx_meta *meta = sbx_volume_meta(volume);
	struct sbx_meta_status status;
	unsigned int sz;

	if (meta)
		sbx_meta_status(meta, &status);
	spin_lock(&volume->lock);
	sz = emit_state(volume, meta, result, maxlen);
	if (meta)
		emit_figures(volume, &status, result, maxlen,
			     emit_switching(volume, &status, result, maxlen, sz));
	spin_unlock(&volume->lock);
}

void sbx_volume_table(struct sbx_volume *volume, char *result, unsigned int maxlen)
{
	const struct sbx_options *options = &volume->options;
	unsigned int sz = 0;

	spin_lock(&volume->lock);
	if (volume->secrets.text)
		DMEMIT("%s", volume->secrets.text);
	else
		DMEMIT("%0*d", 2 * SBX_KEY_SIZE, 0);
	spin_unlock(&volume->lock);
	DMEMIT(" %s %llu %s", volume->dev->name, options->offset, options->counter.text);
	if (options->count)
		DMEMIT(" %u%s", options->count, options->text);
}
