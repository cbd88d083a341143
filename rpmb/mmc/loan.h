/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the module needs from user space to call the MMC driver's ioctl. It is
 * given once, and stays as it is until the module is unloaded. Every call may sleep.
 */
#ifndef SBX_LOAN_H
#define SBX_LOAN_H

#include <linux/device.h>

struct sbx_loan {
	/* An address space of no process, with one locked page. */
	struct mm_struct *mm;
	void __user *page;
	/* All eMMCs' RPMB nodes are on this bus, which lasts as long as its driver. */
	typeof_member(struct device, bus) bus;
	struct module *driver;
};

int sbx_loan_init(void);
void sbx_loan_exit(void);

/* NULL until a program has made it. Never blocks. */
const struct sbx_loan *sbx_loan(void);

#endif
