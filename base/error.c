/* Error messages, status names and the version. */
#include "base/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void rl_error_set_list(relive_error *error, relive_status status, const char *format,
                       va_list arguments)
{
    if (!error)
        return;
    /* Through a copy, because an argument may be the old message. */
    char text[sizeof error->message];
    if (vsnprintf(text, sizeof text, format, arguments) < 0)
        text[0] = '\0';
    error->status = status;
    error->retry_after_ms = 0;
    memset(error->reserved, 0, sizeof error->reserved);
    memcpy(error->message, text, strlen(text) + 1);
}

void rl_error_set(relive_error *error, relive_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    rl_error_set_list(error, status, format, arguments);
    va_end(arguments);
}

void rl_error_set_errno(relive_error *error, int number, const char *format, ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    rl_error_set_list(error, RELIVE_IO, format, arguments);
    va_end(arguments);
    char text[128];
    rl_error_set(error, RELIVE_IO, "%s: %s", error->message, strerror_r(number, text, sizeof text));
}

void rl_error_prefix(relive_error *error, relive_status status, const char *format, ...)
{
    if (!error)
        return;
    relive_error context;
    va_list arguments;
    va_start(arguments, format);
    rl_error_set_list(&context, status, format, arguments);
    va_end(arguments);
    uint32_t retry_after_ms = error->retry_after_ms;
    rl_error_set(error, status, "%s: %s", context.message, error->message);
    error->retry_after_ms = retry_after_ms;
}

void rl_error_set_newer(relive_error *error, const char *what, uint64_t version, uint64_t known)
{
    rl_error_set(error, RELIVE_NEWER_FORMAT,
                 "%s has version %" PRIu64 ", which is newer than this Relive's %" PRIu64
                 "; upgrade Relive",
                 what, version, known);
}

void rl_error_copy(relive_error *error, const relive_error *from)
{
    if (error)
        memcpy(error, from, offsetof(relive_error, message) + strlen(from->message) + 1);
}

const char *relive_status_name(relive_status status)
{
    static const char *const names[] = {
        [RELIVE_OK] = "ok",
        [RELIVE_REJECTED] = "rejected",
        [RELIVE_FAILED] = "failed",
        [RELIVE_OVERLOADED] = "overloaded",
        [RELIVE_NOT_STORED] = "not_stored",
        [RELIVE_UNKNOWN] = "unknown",
        [RELIVE_STOPPED] = "stopped",
        [RELIVE_CLOSED] = "closed",
        [RELIVE_INVALID] = "invalid",
        [RELIVE_MISUSE] = "misuse",
        [RELIVE_NOT_FOUND] = "not_found",
        [RELIVE_EXISTS] = "exists",
        [RELIVE_CONFLICT] = "conflict",
        [RELIVE_END] = "end",
        [RELIVE_TIMEOUT] = "timeout",
        [RELIVE_DAMAGED] = "damaged",
        [RELIVE_HISTORY_GONE] = "history_gone",
        [RELIVE_INCOMPATIBLE] = "incompatible",
        [RELIVE_NEWER_FORMAT] = "newer_format",
        [RELIVE_NOT_A_STORE] = "not_a_store",
        [RELIVE_OWNED] = "owned",
        [RELIVE_NO_MEMORY] = "no_memory",
        [RELIVE_IO] = "io",
    };
    size_t index = (size_t)status;
    return index < COUNT_OF(names) && names[index] ? names[index] : "not_a_status";
}

const char *relive_version(void)
{
    return RELIVE_VERSION_TEXT;
}
