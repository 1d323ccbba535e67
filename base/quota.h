/* Living within the resource limits of the host's process, without changing them. */
#ifndef RELIVE_BASE_QUOTA_H
#define RELIVE_BASE_QUOTA_H

#include <stdbool.h>
#include <stdint.h>

/* A write past RLIMIT_FSIZE raises SIGXFSZ, which by default ends the process. Between these two
 * calls it only fails, with EFBIG. They touch the calling thread alone, and keep errno. The second
 * takes what the first gave. */
bool rl_size_signal_hold(void);
void rl_size_signal_drop(bool is_held);

/* How many more threads the limit on address space can well afford; at least 1. */
uint32_t rl_affordable_threads(void);

#endif
