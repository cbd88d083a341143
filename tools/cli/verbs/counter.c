// SPDX-License-Identifier: GPL-2.0
/* strongbox counter probe, provision and release: the hardware, apart from any volume. */
#include <unistd.h>

#include "cli/output.h"
#include "cli/prompt.h"
#include "cli/requests.h"
#include "cli/verbs.h"
#include "core/base/secret.h"
#include "core/counter/binding.h"
#include "counters/provision.h"

static struct error *run_probe(char **operands)
{
	const struct counter_access access = request_access();
	struct json_object *facts, *list;
	struct sbx_counter_spec spec;
	struct error *err;

	if (operands[0]) {
		err = counter_parse(&spec, operands[0]);
		if (err)
			return err;
	}
	facts = facts_record();
	list = facts_add(facts, "hardware", facts_list());
	err = counter_probe(operands[0] ? &spec : NULL, &access, list);
	if (!err)
		output_print(facts);
	json_object_put(facts);
	return err;
}

static struct error *run_provision(char **operands)
{
	struct sbx_counter_spec spec;
	struct provision_request request = {
		.device = spec.device,
		.key_file = option(OPT_RPMB_KEY_FILE),
		.force = option(OPT_FORCE),
		.confirm = option(OPT_BATCH_MODE) || isatty(STDIN_FILENO) ? prompt_confirm : NULL,
	};
	struct provision_result result;
	struct error *err;

	err = counter_parse(&spec, operands[0] ?: "rpmb");
	if (err)
		return err;
	if (spec.kind != SBX_COUNTER_RPMB)
		return fail(STATUS_USAGE,
			    "Only an RPMB needs provisioning: format makes the others.");
	request.is_in_keyring = !request.key_file && spec.key_description[0];
	if (request.is_in_keyring)
		request.key_file = spec.key_description;
	if (!request.key_file)
		return fail(STATUS_USAGE, "Give the chip's new key with --rpmb-key-file.");
	err = provision_chip(&request, &result);
	if (err)
		return err;
	if (result.had_key)
		printf("The RPMB chip %s has this key already.\n", result.chip);
	else
		printf("The RPMB chip %s now has the key in %s. Keep that %s safe.\n",
		       result.chip, request.key_file, request.is_in_keyring ? "key" : "file");
	return NULL;
}

static struct error *run_release(char **operands)
{
	const struct counter_access access = request_access();
	struct sbx_counter_spec spec;
	struct counter *counter;
	struct error *err;

	err = counter_parse(&spec, operands[0]);
	if (err)
		return err;
	err = binding_alloc(&spec, &access, &counter);
	if (err)
		return err;
	err = binding_release(counter, prompt_confirm);
	secret_free(counter);
	return err;
}

const struct verb verb_counter_probe = {
	.name = "counter probe",
	.operands = "[SPEC]",
	.most = 1,
	.summary = "list the hardware, and the counters that it holds",
	.options = OPTIONS(OPT_RPMB_KEY_FILE, OPT_JSON),
	.run = run_probe,
};

const struct verb verb_counter_provision = {
	.name = "counter provision",
	.operands = "[SPEC]",
	.most = 1,
	.summary = "give a blank RPMB chip its key, once and for all",
	.options = OPTIONS(OPT_RPMB_KEY_FILE, OPT_FORCE),
	.run = run_provision,
};

const struct verb verb_counter_release = {
	.name = "counter release",
	.operands = "SPEC",
	.least = 1,
	.most = 1,
	.summary = "free the place of a counter that no volume needs",
	.options = OPTIONS(OPT_RPMB_KEY_FILE, OPT_TPM_OWNER_FILE),
	.run = run_release,
};
