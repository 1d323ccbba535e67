/* XXH3, from the system's xxHash. */
#include "base/hash.h"

#include <xxhash.h>

uint64_t rl_hash(struct slice bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}

void rl_hash_wide(struct slice bytes, uint8_t hash[16])
{
    XXH128_hash_t wide = XXH3_128bits(bytes.data, bytes.size);
    rl_put_u64(hash, wide.high64);
    rl_put_u64(hash + 8, wide.low64);
}
