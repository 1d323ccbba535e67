/* Reading a caller's struct that leads with its size. */
#include "base/options.h"

#include "base/error.h"

#include <string.h>

enum {
    LARGEST_PLAUSIBLE_BYTES = 4096
};

relive_status rl_options_read(void *ours, size_t our_size, const void *given, const char *type_name,
                              relive_error *error)
{
    size_t given_size = 0;
    if (given) {
        memcpy(&given_size, given, sizeof given_size);
        if (given_size < sizeof given_size || given_size > LARGEST_PLAUSIBLE_BYTES)
            return rl_fail(error, RELIVE_INVALID,
                           "%s: its size is not set; start it with its _INIT macro", type_name);
        for (size_t i = our_size; i < given_size; i++)
            if (((const uint8_t *)given)[i])
                return rl_fail(error, RELIVE_INVALID,
                               "%s sets a field that Relive %s does not have; upgrade the library",
                               type_name, relive_version());
        memcpy(ours, given, given_size < our_size ? given_size : our_size);
    }
    if (given_size < our_size)
        memset((uint8_t *)ours + given_size, 0, our_size - given_size);
    memcpy(ours, &our_size, sizeof our_size);
    return RELIVE_OK;
}
