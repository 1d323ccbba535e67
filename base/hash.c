/* XXH3, from the system's xxHash. */
#include "base/hash.h"

#include <xxhash.h>

/* The same hash with the widest vectors that the processor has. Only some builds of xxHash have it;
 * elsewhere it is NULL. */
__attribute__((weak)) XXH64_hash_t XXH3_64bits_withSeed_dispatch(const void *input, size_t size,
                                                                 XXH64_hash_t seed);

enum {
    VECTORS_FROM_BYTES = 241
};

uint64_t rl_hash(struct slice bytes, uint64_t seed)
{
    if (bytes.size >= VECTORS_FROM_BYTES && XXH3_64bits_withSeed_dispatch)
        return XXH3_64bits_withSeed_dispatch(bytes.data, bytes.size, seed);
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}

void rl_hash_wide(struct slice bytes, uint8_t hash[16])
{
    XXH128_hash_t wide = XXH3_128bits(bytes.data, bytes.size);
    rl_put_u64(hash, wide.high64);
    rl_put_u64(hash + 8, wide.low64);
}
