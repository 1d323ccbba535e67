/* Filling in a relive_error, and adding context as it travels up. A tool header.
 *
 * `error` may be NULL everywhere. The macros evaluate to the status, in plain sight of the static
 * analyser, so `return rl_fail(...)` is the usual form; pass them a status with no side effects. */
#ifndef RELIVE_BASE_ERROR_H
#define RELIVE_BASE_ERROR_H

#include "base/tool.h"

#include <relive/status.h>
#include <stdarg.h>

/* The format for users' text in a message: cut short, so that the cause after it still fits. */
#define QUOTED "'%.200s'"

RELIVE_TOOL void rl_error_set(relive_error *error, relive_status status, const char *format, ...)
    RELIVE_PRINTF(3, 4);
RELIVE_TOOL void rl_error_set_list(relive_error *error, relive_status status, const char *format,
                                   va_list arguments) RELIVE_PRINTF(3, 0);
/* RELIVE_IO, with ": " and the system's text for `number` after the message. */
RELIVE_TOOL void rl_error_set_errno(relive_error *error, int number, const char *format, ...)
    RELIVE_PRINTF(3, 4);
/* Puts the context and ": " before the message, and sets the status. */
RELIVE_TOOL void rl_error_prefix(relive_error *error, relive_status status, const char *format, ...)
    RELIVE_PRINTF(3, 4);

/* RELIVE_NEWER_FORMAT, for something stored whose version is past the one that this code reads. */
void rl_error_set_newer(relive_error *error, const char *what, uint64_t version, uint64_t known);

void rl_error_copy(relive_error *error, const relive_error *from);

static inline relive_status rl_status(relive_status status)
{
    return status;
}

#define rl_fail(error, status, ...) (rl_error_set(error, status, __VA_ARGS__), rl_status(status))
#define rl_fail_errno(error, number, ...) \
    (rl_error_set_errno(error, number, __VA_ARGS__), rl_status(RELIVE_IO))
#define rl_fail_newer(error, what, version, known) \
    (rl_error_set_newer(error, what, version, known), rl_status(RELIVE_NEWER_FORMAT))
#define rl_no_memory(error) rl_fail(error, RELIVE_NO_MEMORY, "out of memory")
#define rl_context(error, status, ...) \
    (rl_error_prefix(error, status, __VA_ARGS__), rl_status(status))

#endif
