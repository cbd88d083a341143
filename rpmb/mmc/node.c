// SPDX-License-Identifier: GPL-2.0
/*
 * A node in /dev may be gone, or in another namespace, and an open one keeps its
 * mount busy. So each open has an inode of its own, on a filesystem that nobody sees.
 */

#include <linux/cred.h>
#include <linux/file.h>
#include <linux/mount.h>
#include <linux/pseudo_fs.h>

#include "node.h"

#define NODES_MAGIC 0x53425846

static struct vfsmount *nodes;

static int nodes_init_context(struct fs_context *context)
{
	return init_pseudo(context, NODES_MAGIC) ? 0 : -ENOMEM;
}

/* It has no owner, or its mount would keep the module loaded. */
static struct file_system_type nodes_type = {
	.name = "strongbox",
	.init_fs_context = nodes_init_context,
	.kill_sb = kill_anon_super,
};

int sbx_nodes_init(void)
{
	nodes = kern_mount(&nodes_type);
	return PTR_ERR_OR_ZERO(nodes);
}

void sbx_nodes_exit(void)
{
	kern_unmount(nodes);
}

struct file *sbx_node_open(dev_t number)
{
	struct inode *inode = alloc_anon_inode(nodes->mnt_sb);
	struct path path = { .mnt = nodes };
	struct file *file;

	if (IS_ERR(inode))
		return ERR_CAST(inode);
	init_special_inode(inode, S_IFCHR | 0600, number);
	path.dentry = d_make_root(inode);
	if (!path.dentry)
		return ERR_PTR(-ENOMEM);
	file = dentry_open(&path, O_RDWR, current_cred());
	dput(path.dentry);
	return file;
}

/* fput() would finish later, when the module and its filesystem may be gone. */
void sbx_node_close(struct file *file)
{
	__fput_sync(file);
}
