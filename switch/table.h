/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What every part of switch/ may know of the table that it serves.
 *
 * The parts, each a folder with one public header of the same name:
 *
 *   volume/   the life cycle, keys, messages and status
 *   models/   what the switching messages do, growing and shrinking
 *   jobs/     background work, and changes of policy
 *   io/       all that reads, writes or locks flakes
 *   policy/   which crypt a flake gets, and the ciphers
 *
 * Calls go down that list, and up only through struct sbx_hooks.
 *
 * Locks, outermost first:
 *
 *   control                   messages, steps of jobs, suspend and resume
 *   the merger                a batch of merges; see io/io.h
 *   range locks               flakes; likewise
 *   (those of metadata/)
 *   the parts' spinlocks      no two parts' are held together
 *
 * The registry's lock comes after control, and is never held with the merger
 * or a range lock. Only the spinlocks of io/'s lanes are taken in interrupts.
 */
#ifndef SBX_SWITCH_TABLE_H
#define SBX_SWITCH_TABLE_H

#include <linux/sched/mm.h>

#include "../metadata/metadata.h"

/* The table line, from <offset> on. */
struct sbx_options {
	sector_t offset;
	struct sbx_counter_spec counter;
	struct sbx_meta_options meta;
	bool allow_discards;
	unsigned int background_kibps;
	unsigned int count;
	char *text;	/* the options as typed, each after a space */
};

struct sbx_control {
	struct mutex lock;		/* messages, steps of jobs, suspend and resume */
	unsigned int noio_flags;	/* the holder's */
};

struct sbx_table;

/* volume/ passes each to the part that acts on it. Only the last two may sleep. */
struct sbx_hooks {
	/* From any part: the status has news for user space. */
	void (*event)(const struct sbx_table *table);
	/* From io/, under a range lock: it has used a nugget that may lack the active crypt. */
	void (*accessed)(const struct sbx_table *table, u64 nugget, struct sbx_mask read);
	/* From io/, under a range lock: one side could not give some of a nugget's flakes. */
	void (*damaged)(const struct sbx_table *table, u64 nugget);
	/* From io/: flakes were read, and have failed authentication. */
	void (*forged)(const struct sbx_table *table, sector_t sector, unsigned int flakes);
	/* From policy/, under control: a crypt that sleeps on an engine is now in use. */
	void (*async_crypt)(const struct sbx_table *table);
	/* From jobs/, under control: nothing has the old master key any more. */
	void (*rekeyed)(const struct sbx_table *table);
};

/* Only volume/ writes it. The other parts have a const pointer. */
struct sbx_table {
	/* Constant once the table is loaded, but that a rekey changes @super.disk under control. */
	const char *name;
	bool read_only;
	struct sbx_options options;
	struct sbx_super super;
	struct sbx_drive *drive;
	struct sbx_control *control;
	const struct sbx_hooks *hooks;

	/*
	 * Changed under control, and steady while bios arrive. The next table clears
	 * @meta under the registry's lock instead, when this one is suspended for good.
	 */
	struct sbx_meta *meta;	/* from its first resume, until the next table's */
	bool active;		/* resumed, with keys */

	bool suspending;	/* a long message should give up; READ_ONCE() and WRITE_ONCE() */
};

/* Logs why a request is refused, and gives -@error. */
#define sbx_deny(table, error, format, ...) \
	({ DMERR("%s: " format, (table)->name, ##__VA_ARGS__); -(error); })

/*
 * No allocation of the holder's starts I/O: reclaim could wait for writes to this
 * volume, which wait for locks that the holder takes.
 */
static inline void sbx_control_lock(const struct sbx_table *table)
{
	mutex_lock(&table->control->lock);
	table->control->noio_flags = memalloc_noio_save();
}

static inline void sbx_control_unlock(const struct sbx_table *table)
{
	memalloc_noio_restore(table->control->noio_flags);
	mutex_unlock(&table->control->lock);
}

static inline void sbx_assert_control(const struct sbx_table *table)
{
	lockdep_assert_held(&table->control->lock);
}

static inline void sbx_raise_event(const struct sbx_table *table)
{
	table->hooks->event(table);
}

static inline unsigned int sbx_flake_size(const struct sbx_table *table)
{
	return 1U << table->super.flake_shift;
}

/* Of those that it presents. */
static inline unsigned int sbx_sector_size(const struct sbx_table *table)
{
	return 1U << table->super.sector_shift;
}

static inline unsigned int sbx_flake_sectors_shift(const struct sbx_table *table)
{
	return table->super.flake_shift - SECTOR_SHIFT;
}

static inline sector_t sbx_flake_sector(const struct sbx_table *table, u64 nugget,
					unsigned int flake)
{
	return ((nugget << table->super.nugget_shift) + flake) << sbx_flake_sectors_shift(table);
}

static inline unsigned int sbx_nugget_sectors(const struct sbx_table *table)
{
	return sbx_flake_sector(table, 1, 0);
}

static inline struct sbx_mask sbx_whole_nugget(const struct sbx_table *table)
{
	return sbx_mask_below(1U << table->super.nugget_shift);
}

static inline bool sbx_may_shrink(const struct sbx_table *table)
{
	return sbx_super_may_shrink(table->super.disk);
}

/* This and the next are of the whole volume, which a table may map only part of. Under control. */
static inline u64 sbx_volume_sectors(const struct sbx_table *table)
{
	sbx_assert_control(table);
	return le64_to_cpu(sbx_meta_state(table->meta)->sectors);
}

static inline u64 sbx_volume_nuggets(const struct sbx_table *table)
{
	unsigned int shift = table->super.nugget_shift + sbx_flake_sectors_shift(table);

	return (sbx_volume_sectors(table) + BIT_ULL(shift) - 1) >> shift;
}

#endif
