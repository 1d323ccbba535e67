/* The stand-in for a hardware signer. */
#include "device.h"

#include <time.h>

static const uint64_t key = 0x5ec2e7;
static const struct timespec signing_time = {.tv_nsec = 1000000};

static bool is_usable(const struct device *device)
{
    return device->is_open && pthread_equal(device->owner, pthread_self());
}

void device_open(struct device *device)
{
    *device = (struct device){.is_open = true, .owner = pthread_self()};
}

bool device_sign(const struct device *device, const char *text, uint64_t *signature)
{
    if (!is_usable(device))
        return false;
    nanosleep(&signing_time, NULL);
    for (*signature = key; *text; text++)
        *signature = (*signature ^ (uint8_t)*text) * 0x100000001b3;
    return true;
}

bool device_close(struct device *device)
{
    if (!is_usable(device))
        return false;
    device->is_open = false;
    return true;
}
