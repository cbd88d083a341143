// SPDX-License-Identifier: GPL-2.0
/*
 * A node in /dev may be gone, or in another namespace, and an open one keeps its
 * mount busy. So each open has an anonymous inode of its own.
 */

#include <linux/anon_inodes.h>
#include <linux/cred.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/mount.h>

#include "node.h"

/* The kernel's own mount of such inodes, which lasts for good, as a late fput() needs. */
static struct vfsmount *anonymous;

int sbx_nodes_init(void)
{
	static const struct file_operations none = { .owner = THIS_MODULE };
	struct file *file = anon_inode_getfile("strongbox", &none, NULL, O_RDONLY);

	if (IS_ERR(file))
		return PTR_ERR(file);
	anonymous = file->f_path.mnt;
	fput(file);
	return 0;
}

struct file *sbx_node_open(dev_t number)
{
	struct inode *inode = alloc_anon_inode(anonymous->mnt_sb);
	struct path path = { .mnt = anonymous };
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
