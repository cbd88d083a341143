// SPDX-License-Identifier: GPL-2.0
/*
 * dm-strongbox: authenticated full-drive encryption with stream ciphers.
 * This file has the target's hooks; Documentation/table.md describes them.
 */

#include <linux/blkdev.h>
#include <linux/module.h>
#include <linux/sizes.h>

#include "switch/volume/volume.h"

#define MAX_DISCARD_SECTORS (SZ_2G >> SECTOR_SHIFT)

static int set_up_target(struct dm_target *ti, unsigned int argc, char **argv)
{
	struct sbx_volume_shape shape;
	struct sbx_volume *volume;
	int r;

	ti->error = "Expected <key> <device> <offset> <counter> [<#options> <option>...]";
	if (argc < 4)
		return -EINVAL;
	volume = sbx_volume_create(ti, argc, argv);
	if (IS_ERR(volume))
		return PTR_ERR(volume);

	shape = sbx_volume_shape(volume);
	r = dm_set_target_max_io_len(ti, shape.nugget_sectors);
	if (r) {
		sbx_volume_destroy(volume);
		return r;
	}
	ti->private = volume;
	ti->per_io_data_size = shape.per_bio_size;
	/* Both change our metadata, so we need them whatever the drive supports. */
	ti->num_flush_bios = 1;
	ti->flush_supported = true;
	ti->num_discard_bios = shape.allows_discards;
	ti->discards_supported = ti->num_discard_bios;
	ti->limit_swap_bios = true;
	sbx_account_remapped_io(ti, SBX_PASSES_CGROUPS);
	return 0;
}

static int strongbox_ctr(struct dm_target *ti, unsigned int argc, char **argv)
{
	int r = set_up_target(ti, argc, argv);

	if (argc)
		memzero_explicit(argv[0], strlen(argv[0]));
	return r;
}

static void strongbox_dtr(struct dm_target *ti)
{
	sbx_volume_destroy(ti->private);
}

static int strongbox_map(struct dm_target *ti, struct bio *bio)
{
	sbx_volume_submit(ti->private, bio);
	return DM_MAPIO_SUBMITTED;
}

static int strongbox_end_io(struct dm_target *ti, struct bio *bio, blk_status_t *status)
{
	sbx_volume_bio_ended(ti->private);
	return DM_ENDIO_DONE;
}

static int strongbox_preresume(struct dm_target *ti)
{
	return sbx_volume_preresume(ti->private);
}

static void strongbox_resume(struct dm_target *ti)
{
	sbx_volume_resume(ti->private);
}

static void strongbox_presuspend(struct dm_target *ti)
{
	sbx_volume_expect_suspend(ti->private, true);
}

static void strongbox_presuspend_undo(struct dm_target *ti)
{
	sbx_volume_expect_suspend(ti->private, false);
}

static void strongbox_postsuspend(struct dm_target *ti)
{
	sbx_volume_suspend(ti->private);
}

static void strongbox_status(struct dm_target *ti, status_type_t type, unsigned int flags,
			     char *result, unsigned int maxlen)
{
	if (type == STATUSTYPE_INFO)
		sbx_volume_status(ti->private, result, maxlen);
	else if (type == STATUSTYPE_TABLE)
		sbx_volume_table(ti->private, result, maxlen);
	else
		sbx_volume_measure(ti->private, result, maxlen);
}

static int strongbox_message(struct dm_target *ti, unsigned int argc, char **argv, char *result,
			     unsigned int maxlen)
{
	return sbx_volume_message(ti->private, argc, argv, result, maxlen);
}

static int strongbox_iterate_devices(struct dm_target *ti, iterate_devices_callout_fn fn,
				     void *data)
{
	struct sbx_volume_shape shape = sbx_volume_shape(ti->private);

	return fn(ti, shape.dev, shape.offset, ti->len, data);
}

static void strongbox_io_hints(struct dm_target *ti, struct queue_limits *limits)
{
	struct sbx_volume_shape shape = sbx_volume_shape(ti->private);
	unsigned int flake = shape.flake_size, nugget = shape.nugget_sectors;

	limits->logical_block_size = shape.sector_size;
	limits->physical_block_size = max(limits->physical_block_size, flake);
	/* Some USB bridges report nonsense, for which the core would call the volume misaligned. */
	if (!limits->io_min || !IS_ALIGNED(limits->io_min, limits->physical_block_size))
		limits->io_min = limits->physical_block_size;
	if (!IS_ALIGNED(limits->io_opt, SBX_BLOCK_SIZE))
		limits->io_opt = 0;
	if (!IS_ALIGNED(limits->chunk_sectors, limits->physical_block_size >> SECTOR_SHIFT))
		limits->chunk_sectors = 0;
	sbx_set_dma_alignment(limits, shape.sector_size - 1);
	/* Or the core cuts work items to the drive's largest request. The drive splits ours. */
	limits->max_hw_sectors = max(limits->max_hw_sectors, nugget);
	limits->max_sectors = max(limits->max_sectors, nugget);
	/* The core clears these for each table that takes no discards. */
	limits->discard_granularity = flake;
	limits->discard_alignment = 0;
	limits->max_hw_discard_sectors = MAX_DISCARD_SECTORS;
	limits->max_discard_sectors = MAX_DISCARD_SECTORS;
}

static struct target_type strongbox_target = {
	.name = "strongbox",
	.version = { SBX_VERSION_NUMBERS },
	.module = THIS_MODULE,
	.ctr = strongbox_ctr,
	.dtr = strongbox_dtr,
	.map = strongbox_map,
	.end_io = strongbox_end_io,
	.preresume = strongbox_preresume,
	.resume = strongbox_resume,
	.presuspend = strongbox_presuspend,
	.presuspend_undo = strongbox_presuspend_undo,
	.postsuspend = strongbox_postsuspend,
	.status = strongbox_status,
	.message = strongbox_message,
	.iterate_devices = strongbox_iterate_devices,
	.io_hints = strongbox_io_hints,
};

static int __init strongbox_init(void)
{
	int r = sbx_switch_module_init();

	if (r)
		return r;
	r = dm_register_target(&strongbox_target);
	if (r)
		sbx_switch_module_exit();
	return r;
}

static void __exit strongbox_exit(void)
{
	dm_unregister_target(&strongbox_target);
	sbx_switch_module_exit();
}

module_init(strongbox_init);
module_exit(strongbox_exit);

MODULE_DESCRIPTION(DM_NAME " target for authenticated encryption with stream ciphers");
MODULE_VERSION(SBX_VERSION);
MODULE_LICENSE("GPL");
