/* SPDX-License-Identifier: GPL-2.0 */
/* Opening a character device by its number, with no /dev. Every call may sleep. */
#ifndef SBX_NODE_H
#define SBX_NODE_H

#include <linux/fs.h>

/* Comes first, and leaves nothing to undo. Not for the module's init, which may yet fail. */
int sbx_nodes_init(void);

struct file *sbx_node_open(dev_t number);

#endif
