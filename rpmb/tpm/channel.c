// SPDX-License-Identifier: GPL-2.0
/* Carries commands to the TPM, and turns its response codes into errors. */

#include <linux/slab.h>
#include <linux/tpm.h>

#include "channel.h"

#define RC_FORMAT_ONE		0x080
#define RC_FORMAT_ONE_CODE	0x0bf	/* without the argument's number */
#define RC_HANDLE		0x08b
#define RC_BAD_AUTH		0x0a2
#define RC_EXCLUSIVE		0x121
#define RC_SESSION_MEMORY	0x903
#define RC_SESSION_HANDLES	0x905
#define RC_YIELDED		0x908
#define RC_CANCELED		0x909
#define RC_TESTING		0x90a
#define RC_NV_RATE		0x920
#define RC_RETRY		0x922
#define RC_NV_UNAVAILABLE	0x923

#define CC_GET_CAPABILITY	0x17a
#define CAP_PROPERTIES		6
#define PT_NV_WRITE_RECOVERY	0x212

int sbx_channel_init(struct sbx_channel *channel, struct sbx_counter *counter)
{
	channel->counter = counter;
	channel->buf = sbx_tpm_buf_alloc();
	return channel->buf ? 0 : -ENOMEM;
}

void sbx_channel_exit(struct sbx_channel *channel)
{
	sbx_tpm_buf_free(channel->buf);
}

static int channel_fail(struct sbx_channel *channel, int err, char *why)
{
	return sbx_counter_fail(channel->counter, err, why);
}

int sbx_channel_lock(struct sbx_channel *channel)
{
	int err;

	channel->recovery_ms = 0;
	channel->chip = tpm_default_chip();
	if (!channel->chip)
		return channel_fail(channel, -ENODEV, "The TPM is missing");
	err = tpm_try_get_ops(channel->chip);
	/* The ops hold a reference of their own. */
	put_device(&channel->chip->dev);
	return err ? channel_fail(channel, -EIO, "The TPM is disabled or asleep") : 0;
}

void sbx_channel_unlock(struct sbx_channel *channel)
{
	tpm_put_ops(channel->chip);
}

void *sbx_channel_body(const struct sbx_channel *channel)
{
	return channel->buf->data + TPM_HEADER_SIZE;
}

size_t sbx_channel_reply_size(const struct sbx_channel *channel)
{
	return be32_to_cpu(((struct tpm_header *)channel->buf->data)->length) - TPM_HEADER_SIZE;
}

ssize_t sbx_channel_transmit(struct sbx_channel *channel, u16 tag, u32 code, size_t size)
{
	struct tpm_header *header = (struct tpm_header *)channel->buf->data;

	lockdep_assert_held(&channel->chip->tpm_mutex);
	header->tag = cpu_to_be16(tag);
	header->length = cpu_to_be32(TPM_HEADER_SIZE + size);
	header->ordinal = cpu_to_be32(code);
	return tpm_transmit_cmd(channel->chip, channel->buf, 0, NULL);
}

int sbx_channel_list(struct sbx_channel *channel, u32 capability, u32 first, void *items,
		     size_t item_size, u32 most)
{
	const __be32 command[] = { cpu_to_be32(capability), cpu_to_be32(first), cpu_to_be32(most) };
	const struct __packed {
		u8 more;
		__be32 capability;
		__be32 count;
		u8 items[];
	} *reply = sbx_channel_body(channel);
	u32 count;

	memcpy(sbx_channel_body(channel), command, sizeof(command));
	if (sbx_channel_transmit(channel, SBX_TPM_NO_SESSIONS, CC_GET_CAPABILITY, sizeof(command)))
		return -EIO;
	count = be32_to_cpu(reply->count);
	if (count > most || sbx_channel_reply_size(channel) != sizeof(*reply) + count * item_size)
		return -EBADMSG;
	memcpy(items, reply->items, count * item_size);
	return count;
}

/* 0 if the TPM does not say. One that lacks the property gives the next instead. */
static u32 channel_ask_recovery_ms(struct sbx_channel *channel)
{
	struct {
		__be32 name, value;
	} property = {};

	sbx_channel_list(channel, CAP_PROPERTIES, PT_NV_WRITE_RECOVERY, &property, sizeof(property),
			 1);
	return be32_to_cpu(property.name) == PT_NV_WRITE_RECOVERY ? be32_to_cpu(property.value) : 0;
}

/* Error replies carry no HMAC, so none is taken to prove anything. */
static int channel_explain(struct sbx_channel *channel, u32 code)
{
	switch (code & RC_FORMAT_ONE ? code & RC_FORMAT_ONE_CODE : code) {
	case RC_HANDLE:
		return channel_fail(channel, -SBX_ECOUNTER,
				    "The TPM has no such NV index: it was cleared, or is another TPM");
	case RC_BAD_AUTH:
		return channel_fail(channel, -SBX_ECOUNTER,
				    "The TPM's NV index belongs to another volume or binding");
	case RC_NV_RATE:
		channel->recovery_ms = channel_ask_recovery_ms(channel);
		sbx_counter_set_health(channel->counter, SBX_COUNTER_RATE_LIMITED);
		return channel_fail(channel, -EAGAIN, "The TPM is limiting the rate of NV writes");
	case RC_SESSION_MEMORY:
	case RC_SESSION_HANDLES:
		return channel_fail(channel, -EAGAIN, "The TPM has no room for a session");
	case RC_EXCLUSIVE:
	case RC_YIELDED:
	case RC_CANCELED:
	case RC_TESTING:
	case RC_RETRY:
	case RC_NV_UNAVAILABLE:
		return channel_fail(channel, -EAGAIN, "The TPM is busy");
	default:
		DMERR_LIMIT("TPM response code %#x", code);
		return channel_fail(channel, -EIO, "The TPM refused a command");
	}
}

int sbx_channel_run(struct sbx_channel *channel, u16 tag, u32 code, size_t size)
{
	ssize_t result = sbx_channel_transmit(channel, tag, code, size);

	if (result < 0)
		return channel_fail(channel, -EIO, "The TPM does not answer");
	return result ? channel_explain(channel, result) : 0;
}
