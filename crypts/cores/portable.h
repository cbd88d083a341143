/* SPDX-License-Identifier: GPL-2.0 */
/* The little that the cores take from the kernel, and the same for userspace. */
#ifndef SBX_PORTABLE_H
#define SBX_PORTABLE_H

#ifdef __KERNEL__

#include <linux/bitops.h>
#include <linux/string.h>
#include <linux/types.h>

#else

#include <linux/types.h>
#include <stdbool.h>
#include <string.h>

#define u8 __u8
#define u16 __u16
#define u32 __u32
#define u64 __u64
#define memzero_explicit explicit_bzero

static inline void barrier_data(const void *pointer)
{
	asm volatile("" : : "r"(pointer) : "memory");
}

static inline u32 rol32(u32 word, unsigned int shift)
{
	return word << (shift & 31) | word >> (-shift & 31);
}

static inline u32 ror32(u32 word, unsigned int shift)
{
	return rol32(word, -shift);
}

static inline u16 get_unaligned_le16(const u8 *bytes)
{
	return bytes[0] | bytes[1] << 8;
}

static inline u32 get_unaligned_le32(const u8 *bytes)
{
	return get_unaligned_le16(bytes) | (u32)get_unaligned_le16(bytes + 2) << 16;
}

static inline void put_unaligned_le16(u16 value, u8 *bytes)
{
	bytes[0] = value;
	bytes[1] = value >> 8;
}

static inline void put_unaligned_le32(u32 value, u8 *bytes)
{
	put_unaligned_le16(value, bytes);
	put_unaligned_le16(value >> 16, bytes + 2);
}

#endif

static inline void sbx_load_words(u32 *words, const u8 *bytes, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++, bytes += 4)
		words[i] = get_unaligned_le32(bytes);
}

static inline void sbx_xor_word(u8 *dst, const u8 *src, u32 keystream)
{
	put_unaligned_le32(get_unaligned_le32(src) ^ keystream, dst);
}

#endif
