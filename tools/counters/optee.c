// SPDX-License-Identifier: GPL-2.0
/*
 * A child makes each call. The kernel waits for tee-supplicant until the caller
 * is killed, so nothing else gives a time limit. And OP-TEE gives up its storage
 * until the next boot if a caller is killed during a write, as by Ctrl-C.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/tee.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "counters/optee.h"

#define NODES		16
#define READ_SECONDS	10
#define CHANGE_SECONDS	60

/* Shared with the child, and with OP-TEE. */
struct page {
	struct sbx_tee_message message;
	bool started, ended;
	int error;
	uint32_t result;
};

struct link {
	int fd;
	int page_id;
	struct page *page;
};

static struct error *open_node(struct link *link, char node[OPTEE_NODE_SIZE])
{
	struct tee_ioctl_version_data version;
	unsigned int i;

	for (i = 0; i < NODES; i++) {
		snprintf(node, OPTEE_NODE_SIZE, "/dev/tee%u", i);
		link->fd = open(node, O_RDWR | O_CLOEXEC);
		if (link->fd < 0 && errno == EACCES)
			return fail_errno(errno, "Cannot open %s", node);
		if (link->fd < 0)
			continue;
		if (!ioctl(link->fd, TEE_IOC_VERSION, &version) &&
		    version.impl_id == TEE_IMPL_ID_OPTEE)
			return NULL;
		close(link->fd);
	}
	return fail(STATUS_COUNTER, "This machine has no OP-TEE, or its driver is not loaded.");
}

static struct error *share_page(struct link *link)
{
	struct tee_ioctl_shm_alloc_data shm = { .size = sizeof(*link->page) };
	int fd = ioctl(link->fd, TEE_IOC_SHM_ALLOC, &shm), error = errno;

	if (fd >= 0) {
		link->page_id = shm.id;
		link->page = mmap(NULL, sizeof(*link->page), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		error = link->page == MAP_FAILED ? errno : 0;
		close(fd);
	}
	return error ? fail_errno(error, "Cannot share memory with OP-TEE") : NULL;
}

static int send_ioctl(const struct link *link, unsigned long command, void *argument, size_t size)
{
	struct tee_ioctl_buf_data buffer = { .buf_ptr = (uintptr_t)argument, .buf_len = size };

	return ioctl(link->fd, command, &buffer) ? errno : 0;
}

/* Closing the node ends the session. */
static void call_application(const struct link *link, bool has_message)
{
	struct tee_ioctl_open_session_arg session = {
		.uuid = SBX_TEE_UUID,
		.clnt_login = TEE_IOCTL_LOGIN_USER,
	};
	union {
		struct tee_ioctl_invoke_arg head;
		uint8_t all[sizeof(struct tee_ioctl_invoke_arg) + sizeof(struct tee_ioctl_param)];
	} call = { .head = { .func = SBX_TEE_FUNCTION, .num_params = 1 } };
	struct page *page = link->page;

	page->error = send_ioctl(link, TEE_IOC_OPEN_SESSION, &session, sizeof(session));
	page->result = session.ret;
	page->started = !page->error && !page->result;
	if (page->started && has_message) {
		call.head.session = session.session;
		call.head.params[0] = (struct tee_ioctl_param){
			.attr = TEE_IOCTL_PARAM_ATTR_TYPE_MEMREF_INOUT,
			.b = sizeof(page->message),
			.c = link->page_id,
		};
		page->error = send_ioctl(link, TEE_IOC_INVOKE, &call, sizeof(call));
		page->result = call.head.ret;
	}
}

static struct error *call_in_child(const struct link *link, bool has_message, unsigned int seconds)
{
	sigset_t others;
	pid_t child = fork();

	if (child < 0)
		return fail_errno(errno, "Cannot call OP-TEE");
	if (!child) {
		sigfillset(&others);
		sigdelset(&others, SIGALRM);
		sigprocmask(SIG_SETMASK, &others, NULL);
		signal(SIGALRM, SIG_DFL);
		alarm(seconds);
		call_application(link, has_message);
		/* A child that the alarm has ended never gets here. */
		link->page->ended = true;
		_exit(0);
	}
	TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	return NULL;
}

static struct error *judge_call(const struct page *page)
{
	if (!page->ended)
		return error_set_cause(fail(STATUS_COUNTER,
					    "OP-TEE does not answer. See that tee-supplicant runs."),
				       CAUSE_SILENT);
	if (page->error)
		return fail_errno(page->error, "Cannot call OP-TEE");
	if (!page->result)
		return NULL;
	if (!page->started && page->result == SBX_TEE_NOT_FOUND)
		return fail(STATUS_COUNTER, "OP-TEE lacks StrongBox's trusted application.");
	if (!page->started && page->result == SBX_TEE_DENIED)
		return fail(STATUS_DENIED, "Only root may use the counters in OP-TEE.");
	if (!page->started)
		return fail(STATUS_COUNTER, "OP-TEE cannot start the trusted application: error %#x.",
			    page->result);
	if (page->result == SBX_TEE_NO_SPACE)
		return fail(STATUS_COUNTER, "OP-TEE's storage in the RPMB is full.");
	return fail(STATUS_COUNTER, "OP-TEE cannot reach its RPMB: error %#x.", page->result);
}

static struct error *call_optee(char node[OPTEE_NODE_SIZE], const struct sbx_tee_message *request,
				struct sbx_tee_message *reply)
{
	bool changes = request && request->code != SBX_TEE_READ;
	struct link link = {};
	struct error *err = open_node(&link, node);

	if (err)
		return err;
	err = share_page(&link);
	if (!err) {
		memset(link.page, 0, sizeof(*link.page));
		if (request)
			link.page->message = *request;
		err = call_in_child(&link, request, changes ? CHANGE_SECONDS : READ_SECONDS);
		if (!err)
			err = judge_call(link.page);
		if (!err && request)
			*reply = link.page->message;
		explicit_bzero(link.page, sizeof(*link.page));
		munmap(link.page, sizeof(*link.page));
	}
	close(link.fd);
	return err;
}

struct error *optee_find(char node[OPTEE_NODE_SIZE])
{
	return call_optee(node, NULL, NULL);
}

struct error *optee_exchange(const struct sbx_tee_message *request, struct sbx_tee_message *reply)
{
	char node[OPTEE_NODE_SIZE];

	return call_optee(node, request, reply);
}
