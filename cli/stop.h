/* SIGINT and SIGTERM as a request to stop, for the verbs that run until they are told to. */
#ifndef RELIVE_CLI_STOP_H
#define RELIVE_CLI_STOP_H

#include <stdbool.h>

/* From now on the first signal is a request, and the second ends the process. Reports a failure. */
bool stop_listen(void);
bool stop_is_requested(void);
/* Readable once a stop is requested. */
int stop_descriptor(void);

#endif
