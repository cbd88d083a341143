/* SPDX-License-Identifier: GPL-2.0 */
/* The module's AEGIS on AES instructions, as sbx_aegis_stir_aes() and so on. */

#include "include/prelude.S"

#if defined(__x86_64__)

#include "crypts/vector/aegis-x86.S"

	offer	sbx_aegis_stir_aes, sbx_aegis_stir_aesni
	offer	sbx_aegis_encrypt_aes, sbx_aegis_encrypt_aesni
	offer	sbx_aegis_decrypt_aes, sbx_aegis_decrypt_aesni

#elif defined(__AARCH64EL__)

#include "crypts/vector/aegis-arm64.S"

	offer	sbx_aegis_stir_aes, sbx_aegis_stir_armv8
	offer	sbx_aegis_encrypt_aes, sbx_aegis_encrypt_armv8
	offer	sbx_aegis_decrypt_aes, sbx_aegis_decrypt_armv8

#endif
