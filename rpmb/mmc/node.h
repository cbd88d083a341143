/* SPDX-License-Identifier: GPL-2.0 */
/* Opening a character device by its number, with no /dev. Every call may sleep. */
#ifndef SBX_NODE_H
#define SBX_NODE_H

#include <linux/fs.h>

int sbx_nodes_init(void);
void sbx_nodes_exit(void);

/* These two are for a kernel thread. */
struct file *sbx_node_open(dev_t number);
void sbx_node_close(struct file *file);

#endif
