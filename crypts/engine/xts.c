// SPDX-License-Identifier: GPL-2.0
/*
 * XTS with extended requests. XTS is ECB between two XORs with the tweaks, so
 * if the CPU does the XORs, one ECB request can carry any number of flakes.
 */

#include "../../dm-strongbox.h"
#include "xts.h"

struct block {
	__le64 low;
	__le64 high;
};

static int xts_open_extended(struct sbx_xts *xts, const u8 *key)
{
	int err;

	err = sbx_engine_open(&xts->data, "ecb(aes)", false, key, AES_KEYSIZE_256);
	if (err)
		return err;
	err = sbx_engine_open(&xts->tweak, "ecb(aes)", true, key + AES_KEYSIZE_256,
			      AES_KEYSIZE_256);
	if (err)
		sbx_xts_close(xts);
	return err;
}

static int xts_open_standard(struct sbx_xts *xts, const u8 *key)
{
	return sbx_engine_open(&xts->data, "xts(aes)", false, key, SBX_XTS_KEY_SIZE);
}

static int engine_priority(const struct sbx_engine *engine)
{
	return crypto_skcipher_tfm(engine->tfm)->__crt_alg->cra_priority;
}

/* Whether @ecb is an engine without XTS of its own, and the kernel has nothing better. */
static bool xts_prefers_ecb(const struct sbx_engine *ecb, const struct sbx_engine *xts)
{
	if (!ecb->async)
		return false;
	/* The kernel's template would send the engine a request for each flake. */
	if (xts->async)
		return strstarts(crypto_skcipher_driver_name(xts->tfm), "xts(");
	return engine_priority(ecb) > engine_priority(xts);
}

static int xts_open_best(struct sbx_xts *xts, const u8 *key)
{
	struct sbx_xts other = {};
	int err = xts_open_standard(xts, key);

	if (err == -ENOENT)
		return xts_open_extended(xts, key);
	if (!err && !xts_open_extended(&other, key) && xts_prefers_ecb(&other.data, &xts->data))
		swap(*xts, other);
	sbx_xts_close(&other);
	return err;
}

/* Extended scratch memory is one request, then each piece's tweak, then its segment. */
static size_t xts_request_room(const struct sbx_xts *xts)
{
	return max(xts->data.request_size, xts->tweak.request_size);
}

int sbx_xts_open(struct sbx_xts *xts, enum sbx_xts_mode mode, const u8 key[SBX_XTS_KEY_SIZE],
		 struct sbx_instance *instance)
{
	int err;

	if (mode == SBX_XTS_STANDARD)
		err = xts_open_standard(xts, key);
	else if (mode == SBX_XTS_EXTENDED)
		err = xts_open_extended(xts, key);
	else
		err = xts_open_best(xts, key);
	if (err)
		return err;

	sbx_engine_fit(&xts->data, instance);
	if (sbx_xts_is_extended(xts)) {
		if (instance->async)
			instance->batch = SBX_MAX_FLAKES;
		instance->scratch_size = xts_request_room(xts);
		instance->scratch_per_piece = sizeof(struct block) + sizeof(struct scatterlist);
	}
	return 0;
}

void sbx_xts_close(struct sbx_xts *xts)
{
	sbx_engine_close(&xts->tweak);
	sbx_engine_close(&xts->data);
}

/* Block j of a data unit is XORed with its encrypted tweak times x^j, in GF(2^128). */
static void xor_tweaks(const struct sbx_piece *pieces, const struct block *tweaks,
		       unsigned int count, unsigned int len)
{
	for (unsigned int i = 0; i < count; i++) {
		u64 low = le64_to_cpu(tweaks[i].low), high = le64_to_cpu(tweaks[i].high);
		struct block *block = (struct block *)pieces[i].data;

		for (unsigned int left = len / sizeof(*block); left; left--, block++) {
			u64 reduction = -(high >> 63) & 0x87;

			block->low ^= cpu_to_le64(low);
			block->high ^= cpu_to_le64(high);
			high = high << 1 | low >> 63;
			low = low << 1 ^ reduction;
		}
	}
}

/* Neighbours within a page share a segment, since each costs the engine a descriptor. */
static void xts_map_pieces(struct scatterlist *table, const struct sbx_piece *pieces,
			   unsigned int count, unsigned int len)
{
	struct scatterlist *sg = table;

	sg_init_table(table, count);
	sg_set_buf(sg, pieces[0].data, len);
	for (unsigned int i = 1; i < count; i++) {
		if (pieces[i].data == pieces[i - 1].data + len && offset_in_page(pieces[i].data))
			sg->length += len;
		else
			sg_set_buf(++sg, pieces[i].data, len);
	}
	sg_mark_end(sg);
}

static int xts_crypt_extended(const struct sbx_xts *xts, void *scratch,
			      const struct sbx_piece *pieces, unsigned int count, unsigned int len,
			      bool encrypt)
{
	struct sbx_request *request = scratch;
	struct block *tweaks = scratch + xts_request_room(xts);
	struct scatterlist *table = (struct scatterlist *)&tweaks[count];
	int err;

	for (unsigned int i = 0; i < count; i++)
		memcpy(&tweaks[i], pieces[i].key, sizeof(*tweaks));
	sg_init_one(&request->sg, tweaks, count * sizeof(*tweaks));
	sbx_request_start(&xts->tweak, request, &request->sg, &request->sg,
			  count * sizeof(*tweaks), true);
	err = sbx_request_wait(request);
	if (err)
		return err;

	xor_tweaks(pieces, tweaks, count, len);
	xts_map_pieces(table, pieces, count, len);
	sbx_request_start(&xts->data, request, table, table, count * len, encrypt);
	err = sbx_request_wait(request);
	xor_tweaks(pieces, tweaks, count, len);
	return err;
}

int sbx_xts_crypt(const struct sbx_xts *xts, void *scratch, const struct sbx_piece *pieces,
		  unsigned int count, unsigned int len, bool encrypt)
{
	if (sbx_xts_is_extended(xts))
		return xts_crypt_extended(xts, scratch, pieces, count, len, encrypt);
	return sbx_engine_crypt(&xts->data, scratch, pieces, count, len, AES_BLOCK_SIZE, encrypt);
}
