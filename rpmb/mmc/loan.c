// SPDX-License-Identifier: GPL-2.0
/*
 * The MMC driver takes RPMB frames only from user memory, and a module cannot
 * make an address space. So a short-lived process leaves its own behind.
 */

#include <linux/cdev.h>
#include <linux/file.h>
#include <linux/miscdevice.h>
#include <linux/mman.h>
#include <linux/module.h>
#include <linux/sched/coredump.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "lend.h"
#include "loan.h"
#include "node.h"

static DEFINE_MUTEX(lend_lock);
static struct sbx_loan loan;	/* written once under lend_lock, with mm last */
static struct miscdevice control;

const struct sbx_loan *sbx_loan(void)
{
	/* Pairs with the store in take_loan(). */
	return smp_load_acquire(&loan.mm) ? &loan : NULL;
}

/* The open file keeps its cdev, and that its parent. */
static struct device *rpmb_node_of(struct file *file)
{
	struct inode *inode = file_inode(file);
	struct kobject *parent;
	struct device *dev;

	if (!S_ISCHR(inode->i_mode) || !inode->i_cdev)
		return NULL;
	parent = inode->i_cdev->kobj.parent;
	/* All devices have one type of kobject, which is not exported. */
	if (!parent || parent->ktype != control.this_device->kobj.ktype)
		return NULL;
	dev = kobj_to_dev(parent);
	return dev->bus && !strcmp(dev->bus->name, "mmc_rpmb") ? dev : NULL;
}

/* One mapping at a time, since a sealed one stays and would keep its neighbours too. */
static void unmap_between(unsigned long start, unsigned long limit)
{
	while (start < limit) {
		struct vm_area_struct *vma;
		unsigned long end;

		mmap_read_lock(current->mm);
		vma = find_vma(current->mm, start);
		start = vma ? max(start, vma->vm_start) : limit;
		end = vma ? min(limit, vma->vm_end) : limit;
		mmap_read_unlock(current->mm);
		if (start < end)
			vm_munmap(start, end - start);
		start = end;
	}
}

static int take_loan(struct file *file)
{
	struct device *node = rpmb_node_of(file);
	unsigned long page;
	int err;

	if (!node)
		return -ENODEV;
	if (get_nr_threads(current) > 1 || current->vfork_done)
		return -EBUSY;
	err = sbx_nodes_init();
	if (err)
		return err;

	/* Or the OOM reaper could take the page from the dying caller. */
	mm_flags_set(MMF_OOM_SKIP, current->mm);
	/* Locked, since the swap may be on a volume. */
	page = vm_mmap(NULL, 0, PAGE_SIZE, PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, 0);
	if (IS_ERR_VALUE(page))
		return page;
	if (clear_user((void __user *)page, PAGE_SIZE))
		return -ENOMEM;

	/* The program's libraries would keep their filesystems from being unmounted. */
	unmap_between(0, page);
	unmap_between(page + PAGE_SIZE, ULONG_MAX);
	send_sig(SIGKILL, current, 1);

	loan.page = (void __user *)page;
	loan.bus = node->bus;
	loan.driver = file->f_op->owner;
	__module_get(loan.driver);
	mmget(current->mm);
	/* Publishes the rest. */
	smp_store_release(&loan.mm, current->mm);
	return 0;
}

static long control_ioctl(struct file *unused, unsigned int command, unsigned long fd)
{
	struct file *file;
	int err;

	if (command != SBX_LEND)
		return -ENOTTY;
	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (sbx_loan())
		return 0;
	file = fget(fd);
	if (!file)
		return -EBADF;
	mutex_lock(&lend_lock);
	err = loan.mm ? 0 : take_loan(file);
	mutex_unlock(&lend_lock);
	fput(file);
	return err;
}

static const struct file_operations control_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = control_ioctl,
	.compat_ioctl = control_ioctl,
};

static struct miscdevice control = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = SBX_LEND_NODE,
	.fops = &control_fops,
};

int sbx_loan_init(void)
{
	return misc_register(&control);
}

void sbx_loan_exit(void)
{
	misc_deregister(&control);
	if (!loan.mm)
		return;
	mmput(loan.mm);
	module_put(loan.driver);
}
