// SPDX-License-Identifier: GPL-2.0
/* Sets up and tears down what all volumes share, in every layer. */

#include "../../crypts/table.h"
#include "../../rpmb/counter.h"
#include "internal.h"

int sbx_switch_module_init(void)
{
	int r = sbx_meta_module_init();

	if (r)
		return r;
	r = sbx_io_module_init();
	if (r)
		goto err_meta;
	r = sbx_counter_module_init();
	if (r)
		goto err_io;
	r = sbx_hibernation_init();
	if (r)
		goto err_counter;
	r = sbx_registry_init();
	if (r)
		goto err_hibernation;
	sbx_crypts_init();
	return 0;

err_hibernation:
	sbx_hibernation_exit();
err_counter:
	sbx_counter_module_exit();
err_io:
	sbx_io_module_exit();
err_meta:
	sbx_meta_module_exit();
	return r;
}

void sbx_switch_module_exit(void)
{
	sbx_crypts_exit();
	sbx_registry_exit();
	sbx_hibernation_exit();
	sbx_counter_module_exit();
	sbx_io_module_exit();
	sbx_meta_module_exit();
}
