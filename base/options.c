/* Reading and filling in a caller's struct that leads with its size. */
#include "base/options.h"

#include "base/error.h"

#include <string.h>

enum {
    LARGEST_PLAUSIBLE_BYTES = 4096
};

static size_t size_of(const void *given)
{
    size_t size;
    memcpy(&size, given, sizeof size);
    return size;
}

/* No version's size is out of step with its alignment, and such a one could cut a pointer in two.
 */
static inline relive_status check_size(size_t size, const char *type_name, relive_error *error)
{
    if (size && size % _Alignof(size_t) == 0 && size <= LARGEST_PLAUSIBLE_BYTES)
        return RELIVE_OK;
    return rl_fail(error, RELIVE_INVALID, "%s: its size is not set; start it with its _INIT macro",
                   type_name);
}

relive_status rl_options_read(void *ours, size_t our_size, const void *given, const char *type_name,
                              relive_error *error)
{
    size_t given_size = 0;
    if (given) {
        given_size = size_of(given);
        relive_status status = check_size(given_size, type_name, error);
        if (status != RELIVE_OK)
            return status;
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

relive_status rl_result_check(const void *given, const char *type_name, relive_error *error)
{
    return check_size(size_of(given), type_name, error);
}

void rl_result_write(void *given, const void *ours, size_t our_size)
{
    size_t given_size = size_of(given);
    memset(given, 0, given_size);
    memcpy(given, ours, given_size < our_size ? given_size : our_size);
    memcpy(given, &given_size, sizeof given_size);
}
