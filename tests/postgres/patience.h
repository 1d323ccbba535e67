/* Waiting for what other threads or the server bring about. */
#ifndef RELIVE_TESTS_POSTGRES_PATIENCE_H
#define RELIVE_TESTS_POSTGRES_PATIENCE_H

#include "tests/postgres/nodes.h"

#include <time.h>
#include <unistd.h>

#define AWAIT(condition)                                        \
    for (time_t began = time(NULL); !(condition); usleep(2000)) \
        if (time(NULL) - began > NODES_PATIENCE_MS / 1000)      \
    fail_msg("waited in vain until %s", #condition)

#endif
