// SPDX-License-Identifier: GPL-2.0
#include "core/base/interrupt.h"
#include "core/base/notice.h"
#include "core/close.h"
#include "core/mapping/fault.h"
#include "core/mapping/sleep.h"
#include "core/trust/retire.h"

/* Removal seals too, but cannot report a failure. */
static bool seal(const struct mapping *mapping)
{
	if (mapping_is(mapping, "rw") && !mapping->status.suspended)
		return !mapping_send(mapping, NULL, "seal");
	return !mapping_number(mapping, "unsealed") && !fault_is_shown(mapping);
}

/* It may have been erased while it was open. */
static void release_if_due(const struct mapping *mapping)
{
	struct sbx_counter_spec counter;

	if (!mapping->status.readonly && !failed(counter_parse(&counter, mapping->counter)))
		retire_if_due(&counter);
}

struct error *close_volume(const char *name, bool deferred)
{
	struct mapping mapping;
	char text[FAULT_TEXT];
	struct error *err;
	const char *cause;
	bool sealed;

	err = mapping_claim(&mapping, name);
	if (err)
		return err;
	interrupt_defer();
	sealed = seal(&mapping);
	/* The status goes with the device, so this is the last chance to hear of trouble. */
	err = mapping_refresh(&mapping);
	if (err)
		return err;
	cause = fault_cause(&mapping, text);
	err = devmapper_remove(mapping.name, deferred);
	if (err)
		return err;
	mapping_drop_key(&mapping);
	sleep_restore_sync();
	release_if_due(&mapping);
	err = fault_report_end(&mapping, "closed", cause, sealed, sealed);
	if (err)
		return err;
	inform("%s is closed%s.", mapping.name, deferred ? " once its last user has gone" : "");
	return NULL;
}
