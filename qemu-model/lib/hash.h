/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef MODEL_HASH_H
#define MODEL_HASH_H

#include <stdint.h>

/* Return the Fibonacci hash of @value. Only its high bits are well mixed. */
static inline uint64_t hash_u64(uint64_t value)
{
	return value * 0x9e3779b97f4a7c15ull;
}

/* Return a hash of @value whose bits are all well mixed. */
static inline uint64_t hash_mix(uint64_t value)
{
	value = hash_u64(value ^ value >> 31);
	value = hash_u64(value ^ value >> 32);
	return value ^ value >> 32;
}

#endif
