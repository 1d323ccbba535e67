/* Stands in for a hardware signer: it takes a millisecond, and works only on the thread that opened
 * it. Its signature is a keyed checksum, which secures nothing. */
#ifndef DEVICE_H
#define DEVICE_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct device {
    bool is_open;
    pthread_t owner;
};

void device_open(struct device *device);
/* Each is false, and does nothing, if the device is closed or this is another thread. */
bool device_sign(const struct device *device, const char *text, uint64_t *signature);
bool device_close(struct device *device);

#endif
