/* libFuzzer's way into the target that RELIVE_FUZZ_TARGET names. */
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size <= INPUT_MAX_BYTES)
        run_target(find_target(getenv("RELIVE_FUZZ_TARGET")), rl_slice(data, size));
    return 0;
}
