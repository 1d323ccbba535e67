/* Diagnostics on standard error, and the exit code that they add up to. Safe from any thread.
 * Every message is escaped, so it may hold stored text; and it may repeat any argument, for
 * passwords are hidden. */
#ifndef RELIVE_CLI_REPORT_H
#define RELIVE_CLI_REPORT_H

#include <relive/log.h>

/* A run that meets several ends with the highest. */
enum exit_code {
    EXIT_DONE = 0,
    EXIT_REFUSED = 1,
    EXIT_USAGE = 2,
    EXIT_DAMAGE = 3,
    EXIT_OWNED = 4,
};

/* Says something, and leaves the exit code alone. */
void report_note(const char *format, ...) RELIVE_PRINTF(1, 2);
/* Says what went wrong, and raises the exit code to the one for `status`. */
void report_failure(relive_status status, const char *format, ...) RELIVE_PRINTF(2, 3);
void report_usage(const char *format, ...) RELIVE_PRINTF(1, 2);
/* True for RELIVE_OK. Anything else is reported as a failure. */
bool report_check(relive_status status, const relive_error *error);
/* Raises the exit code alone, for a failure that the output already shows. */
void report_status(relive_status status);

/* Prints the library's warnings and errors, up to a bound. It leaves the exit code alone. */
relive_log_fn report_log;

enum exit_code report_exit_code(void);

#endif
