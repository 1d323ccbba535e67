/* Keeping a store's files off the descriptors 0, 1 and 2. In a host that was started with one of
 * them closed, the next file would get that number, and all that the host prints with it. */
#ifndef RELIVE_BASE_STANDARD_STREAMS_H
#define RELIVE_BASE_STANDARD_STREAMS_H

#include <relive/status.h>

/* Gives each that is closed a stand-in, on which reads and writes fail as before, and which no exec
 * keeps. It stays, since a store opens files for as long as it is in use. */
relive_status rl_hold_standard_streams(relive_error *error);

#endif
