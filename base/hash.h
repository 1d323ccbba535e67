/* XXH3, for checksums and for hash tables. Stored bytes depend on these values. A tool header. */
#ifndef RELIVE_BASE_HASH_H
#define RELIVE_BASE_HASH_H

#include "base/bytes.h"

RELIVE_TOOL uint64_t rl_hash(struct slice bytes, uint64_t seed);

/* XXH3's 128 bits, big-endian. */
void rl_hash_wide(struct slice bytes, uint8_t hash[16]);

#endif
