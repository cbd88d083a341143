/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The drive: I/O to it, hashes of its blocks, and its superblock. Sectors and
 * blocks count from the table's <offset>.
 *
 * Nothing here takes a lock. Unless it says otherwise, a call may sleep, may run
 * concurrently with any other, and makes progress with no free memory. A "block"
 * buffer comes from sbx_block_alloc(). The drive's errors come as -ENOSPC,
 * -ENODATA for a medium error, or -EIO.
 */
#ifndef SBX_DRIVE_H
#define SBX_DRIVE_H

#include <linux/bio.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "../../crypts/keys.h"
#include "../disk/rules.h"

/* Failures after which the drive's cache may have dropped writes. Only compared for change. */
struct sbx_faults {
	int writes;
	int flushes;
};

/* drive.c */
struct sbx_drive *sbx_drive_create(struct block_device *bdev, sector_t offset, const char *name);
/* NULL is allowed. */
void sbx_drive_destroy(struct sbx_drive *drive);

/*
 * For all work that I/O depends on and that may wait for this drive. It has one rescuer, so
 * such work never sleeps until other work here has run. Volumes cannot share it: one may
 * lie on another, or its drive may hang.
 */
struct workqueue_struct *sbx_drive_queue(const struct sbx_drive *drive);

/* None of these sleeps, down to the next gap. This one counts from the offset, as of now. */
u64 sbx_drive_blocks(const struct sbx_drive *drive);
/* Where a block is on the device, for messages. */
sector_t sbx_drive_sector_of(const struct sbx_drive *drive, u64 block);
/* The same device and offset. */
bool sbx_drive_is_same(const struct sbx_drive *a, const struct sbx_drive *b);
bool sbx_drive_is_loop(const struct sbx_drive *drive);
bool sbx_drive_can_secure_erase(const struct sbx_drive *drive);
u64 sbx_drive_sectors_written(const struct sbx_drive *drive);
u64 sbx_drive_bad_copies(const struct sbx_drive *drive);
void sbx_drive_count_bad_copies(struct sbx_drive *drive, unsigned int copies);

/* Nor do these. */
struct sbx_faults sbx_drive_faults(const struct sbx_drive *drive);
bool sbx_drive_failed_since(const struct sbx_drive *drive, struct sbx_faults then);
/* For a drive that takes over from another table's. */
void sbx_drive_set_faults(struct sbx_drive *drive, struct sbx_faults faults);
/* Has the next commit read back what is uncommitted, as after a failed write. */
void sbx_drive_doubt_writes(struct sbx_drive *drive);
/* For work that fails only because another request did. */
int sbx_drive_last_error(const struct sbx_drive *drive);

/* kmalloc() aligns a power of two to its size, so a block never spans pages. */
static inline void *sbx_block_alloc(gfp_t gfp)
{
	return kmalloc(SBX_BLOCK_SIZE, gfp);
}

/* transfer.c. Bios in flight together. The submitter holds one reference. */
struct sbx_transfer {
	struct sbx_drive *drive;
	atomic_t pending;
	blk_status_t status;
	void (*done)(struct sbx_transfer *transfer);	/* may run in interrupt context */
};

void sbx_transfer_start(struct sbx_transfer *transfer, void (*done)(struct sbx_transfer *));
void sbx_transfer_block(struct sbx_drive *drive, struct sbx_transfer *transfer, blk_opf_t opf,
			u64 block, void *data);
/* Moves the flakes in @mask between @buffer and their slots of the place at @sector. */
void sbx_transfer_flakes(struct sbx_drive *drive, struct sbx_transfer *transfer, blk_opf_t opf,
			 sector_t sector, struct sbx_buffer *buffer, struct sbx_mask mask);

/* Drops the submitter's reference. True if all is over; then @done is not called. */
static inline bool sbx_transfer_finish(struct sbx_transfer *transfer)
{
	return atomic_dec_and_test(&transfer->pending);
}

/* A transfer that its submitter waits for, on the stack. */
struct sbx_batch {
	struct sbx_transfer transfer;
	struct completion done;
};

void sbx_batch_start(struct sbx_batch *batch);
int sbx_batch_wait(struct sbx_batch *batch);

int sbx_drive_block(struct sbx_drive *drive, blk_opf_t opf, u64 block, void *data);

/*
 * Call once a write of flakes has succeeded. -ENOSPC if it was cut short all the
 * same. The buffer's flakes do not survive.
 */
int sbx_drive_confirm(struct sbx_drive *drive, sector_t sector, struct sbx_buffer *buffer,
		      struct sbx_mask mask);
/* Like sbx_transfer_flakes(), but waits, and confirms a write. */
int sbx_drive_flakes(struct sbx_drive *drive, blk_opf_t opf, sector_t sector,
		     struct sbx_buffer *buffer, struct sbx_mask mask);
/*
 * Reads what the drive will give of them, and adds the rest to @unreadable.
 * -ENODATA only if the drive blames its medium for all of those.
 */
int sbx_drive_salvage(struct sbx_drive *drive, sector_t sector, struct sbx_buffer *buffer,
		      struct sbx_mask mask, struct sbx_mask *unreadable);
/* Whether any of it can be read just now. */
bool sbx_drive_answers(struct sbx_drive *drive);

int sbx_drive_flush(struct sbx_drive *drive);
int sbx_drive_zero(struct sbx_drive *drive, sector_t sector, sector_t sectors);
/* These two give -EOPNOTSUPP if the drive has no such command. */
int sbx_drive_discard(struct sbx_drive *drive, sector_t sector, sector_t sectors);
int sbx_drive_secure_erase(struct sbx_drive *drive, sector_t sector, sector_t sectors);

/* refusals.c. A block fails writes while the drive takes others. */
#define SBX_EREFUSED EREMOTEIO

/* Writes a block of metadata, unless it is known to give -SBX_EREFUSED. */
int sbx_drive_put(struct sbx_drive *drive, blk_opf_t opf, u64 block, void *data);
/* Writes zeros, where that is possible. */
int sbx_drive_erase_block(struct sbx_drive *drive, u64 block);
/* Like the first, for one flake of the place at @sector, but that is not remembered. */
int sbx_drive_put_flake(struct sbx_drive *drive, blk_opf_t opf, sector_t sector,
			struct sbx_buffer *buffer, unsigned int flake);
/* The rest never sleep. */
bool sbx_drive_refuses(struct sbx_drive *drive, u64 block);
/* To compare for change: the blocks found, and the failures after which another write worked. */
int sbx_drive_refusals(const struct sbx_drive *drive);
int sbx_drive_good_probes(const struct sbx_drive *drive);
/* Forgets them, @now or if that is due. */
void sbx_drive_forgive(struct sbx_drive *drive, bool now);

/* substitutes.c. Every transfer follows them. Only the last of these sleeps. */
/* If so many in a row refuse a write too, the fault is a wider one. */
#define SBX_SUBSTITUTES_TRIED 8

/* Before any transfer within a region. */
void sbx_drive_load_substitutes(struct sbx_drive *drive, const struct sbx_disk_state *state);
unsigned int sbx_drive_substitutes(const struct sbx_drive *drive);
/* Gives the next one to the slot or the block at @sector. Calls must not overlap. */
void sbx_drive_add_substitute(struct sbx_drive *drive, __le64 sector);
/* Whether a block of metadata has one. */
bool sbx_drive_is_replaced(const struct sbx_drive *drive, u64 block);
/* Whether some slot of the place may have one. */
bool sbx_drive_has_substitute(const struct sbx_drive *drive, sector_t place,
			      unsigned int flake_shift);
/* Zeroes the slots in that extent that have one. Gives how many were not blank, or an error. */
int sbx_drive_zero_replaced(struct sbx_drive *drive, sector_t first, sector_t sectors,
			    unsigned int flake_shift);

/* hash.c. Only allocating sleeps. */
int sbx_sha256(const struct sbx_drive *drive, const void *data, unsigned int bytes,
	       u8 hash[SBX_HASH_SIZE]);

/* The SHA-256 of a message that only grows. The caller serializes its use. */
struct sbx_running_hash {
	unsigned int bytes;	/* hashed so far; set it to 0 to start another message */
	u8 state[] __aligned(8);
};

/* Free it with kfree(). */
struct sbx_running_hash *sbx_running_hash_alloc(const struct sbx_drive *drive);
/* @data is the whole message, of which only the new bytes are read. */
int sbx_running_hash(const struct sbx_drive *drive, struct sbx_running_hash *running,
		     const void *data, unsigned int bytes, u8 hash[SBX_HASH_SIZE]);

/* Which block of the head each refuge holds, or 0. Recovery finds those that it needs. */
struct sbx_refuges {
	u32 head_end;
	u32 owner[SBX_REFUGES];		/* set once, with cmpxchg() */
};

/* The drive's blocks of metadata, and how this volume names them. Passed by value. */
struct sbx_blocks {
	struct sbx_drive *drive;
	const struct sbx_keys *keys;	/* NULL: by SHA-256 */
	struct sbx_refuges *refuges;
};

/* The "hash" that pointers hold, of the block and its address. With a key, no two are alike. */
int sbx_block_hash(struct sbx_blocks blocks, const void *data, u64 block, u8 hash[SBX_HASH_SIZE]);
/* -EBADMSG unless the block has that hash. */
int sbx_block_verify(struct sbx_blocks blocks, const void *data, u64 block,
		     const u8 hash[SBX_HASH_SIZE]);

/* copies.c. Blocks that must have a hash. No error proves that the next read will fail too. */
/* Reads the copy that lies @distance beyond @block. -EBADMSG: another hash, or a medium error. */
int sbx_read_copy(struct sbx_blocks blocks, u64 block, u64 distance, const u8 hash[SBX_HASH_SIZE],
		  void *data);
/* Reads the first copy that has @hash. -EBADMSG if each gives that; else -EIO. */
int sbx_read_copies(struct sbx_blocks blocks, u64 block, u64 apart, const u8 hash[SBX_HASH_SIZE],
		    void *data);
/* To compare for change: those that failed with other bytes, not errors alone. Never sleeps. */
int sbx_drive_mismatches(const struct sbx_drive *drive);
/* One copy is enough if the other is refused. */
int sbx_write_copies(struct sbx_blocks blocks, u64 block, u64 apart, void *data);
/* The quick way to write them. If it gives false, or the transfer fails, use the call above. */
bool sbx_transfer_copies(struct sbx_drive *drive, struct sbx_transfer *transfer, u64 block,
			 u64 apart, void *data);
void sbx_note_bad_copy(struct sbx_drive *drive, u64 block);

/* super.c. Only a rekey changes it: from its key check on, under fold_lock and the commit lock. */
struct sbx_super {
	struct sbx_disk_super *disk;
	unsigned int sector_shift;
	unsigned int flake_shift;
	unsigned int nugget_shift;
	u32 ring_slots;
	u32 spill_slots;
	struct sbx_head_layout head;
};

/*
 * Reads a copy that authenticates under @master. On failure, sets @error and
 * returns one of the errors in refusal.h if any fits. Writes nothing.
 */
int sbx_super_read(struct sbx_super *super, struct sbx_drive *drive,
		   const u8 master[SBX_KEY_SIZE], char **error);
/* Also takes a zeroed superblock. */
void sbx_super_free(struct sbx_super *super);
/* In memory. Never sleeps. */
void sbx_super_update(const struct sbx_super *super, const struct sbx_disk_super *next);

/* Whether some copy reads right just now. @scratch is a block. */
bool sbx_super_reads_well(const struct sbx_super *super, struct sbx_drive *drive, void *scratch);
/* Rewrites the bad copies if one is good. @scratch is a block. */
void sbx_super_repair(const struct sbx_super *super, struct sbx_drive *drive, void *scratch);
/* Has each copy that takes writes right, and gives a bit for each. @scratch is a block. */
unsigned long sbx_super_try_copies(const struct sbx_super *super, struct sbx_drive *drive,
				   void *scratch);
/*
 * Writes a changed superblock durably, to one copy at least. @intact has a bit for each copy
 * that no earlier try may have torn.
 */
int sbx_super_store(const struct sbx_super *super, struct sbx_drive *drive, unsigned long *intact);

/* super-keys.c. What the superblock has to do with keys. These sleep. */
/* The volume's keys, with any old ones that a rekey still needs; or -SBX_EWRONGKEY. */
struct sbx_keys *sbx_super_unlock(const struct sbx_disk_super *disk,
				  const u8 master[SBX_KEY_SIZE]);
int sbx_super_counter_key(const struct sbx_disk_super *disk, const struct sbx_keys *keys,
			  const u8 id[SBX_ID_SIZE], u8 key[SBX_KEY_SIZE]);
/* These two edit a copy. The first starts a rekey from @keys, whose master key is @old. */
int sbx_super_rekey(struct sbx_drive *drive, struct sbx_disk_super *disk,
		    const struct sbx_keys *keys, const u8 old[SBX_KEY_SIZE],
		    const u8 new[SBX_KEY_SIZE], const u8 binding_id[SBX_ID_SIZE]);
int sbx_super_drop_old_master(struct sbx_drive *drive, struct sbx_disk_super *disk,
			      const struct sbx_keys *keys);

/* workers.c. Runs one function in several threads at once, so that their I/O overlaps. */
#define SBX_WORKERS 32

struct sbx_workers {
	void (*run)(struct sbx_workers *workers, unsigned int worker);
	struct sbx_worker {
		struct work_struct work;
		struct sbx_workers *workers;
	} worker[SBX_WORKERS];
};

void sbx_workers_init(struct sbx_workers *workers,
		      void (*run)(struct sbx_workers *workers, unsigned int worker));

/*
 * Runs up to @wanted workers and waits for them. Each must take tasks until none
 * is left: only worker 0, in the caller's thread, is sure to run. So this needs
 * no free memory, and may be called from the drive's queue.
 */
void sbx_workers_run(struct sbx_workers *workers, struct sbx_drive *drive, unsigned int wanted);

#endif
