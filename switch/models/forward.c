// SPDX-License-Identifier: GPL-2.0
/* Forward switching: sets the active crypt, and which accesses re-cipher a nugget. */

#include "models.h"

int sbx_switch_crypt(const struct sbx_parts *parts, unsigned int crypt)
{
	struct sbx_disk_policy policy = sbx_policy_saved(parts->policy);
	int r = sbx_allow_crypt(parts->policy, policy.read_side, crypt);

	if (r)
		return r;
	if (policy.crypt[policy.read_side] == crypt)
		return sbx_jobs_set_policy(parts->jobs, &policy, NULL);
	policy.crypt[policy.read_side] = crypt;
	sbx_converge_restart(&policy);
	return sbx_jobs_supersede(parts->jobs, &policy, NULL);
}

int sbx_switch_forward(const struct sbx_parts *parts, enum sbx_forward mode)
{
	struct sbx_disk_policy policy = sbx_policy_saved(parts->policy);

	policy.forward = mode;
	return sbx_jobs_set_policy(parts->jobs, &policy, NULL);
}
