/* Diagnostics on standard error, and the exit code that they add up to. */
#include "cli/report.h"

#include "base/text.h"
#include "cli/passwords.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

enum {
    MESSAGE_BYTES = 16384, /* room for the longest name and the library's message */
    MAX_LOG_ENTRIES = 20,
};

static atomic_int exit_code;
static atomic_ullong log_entries;

static void raise_exit_code(enum exit_code code)
{
    int known = atomic_load(&exit_code);
    while (known < (int)code && !atomic_compare_exchange_weak(&exit_code, &known, (int)code))
        continue;
}

RELIVE_PRINTF(1, 0) static void say(const char *format, va_list arguments)
{
    char text[MESSAGE_BYTES];
    if (vsnprintf(text, sizeof text, format, arguments) < 0)
        text[0] = '\0';

    struct buffer shown = rl_buffer(rl_system_allocator());
    passwords_hide(&shown, text);

    /* One write a line, so that those of two threads do not mix. */
    struct buffer line = rl_buffer(rl_system_allocator());
    rl_buffer_append_text(&line, "relive: ");
    rl_text_append_printable(&line, rl_buffer_slice(&shown));
    rl_buffer_append_u8(&line, '\n');
    if (shown.failed || line.failed)
        fputs("relive: out of memory\n", stderr);
    else
        fwrite(line.data, 1, line.size, stderr);
    rl_buffer_free(&line);
    rl_buffer_free(&shown);
}

void report_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void report_failure(relive_status status, const char *format, ...)
{
    report_status(status);
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void report_usage(const char *format, ...)
{
    raise_exit_code(EXIT_USAGE);
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

bool report_check(relive_status status, const relive_error *error)
{
    if (status != RELIVE_OK)
        report_failure(status, "%s", error->message);
    return status == RELIVE_OK;
}

void report_status(relive_status status)
{
    if (status == RELIVE_DAMAGED)
        raise_exit_code(EXIT_DAMAGE);
    else if (status == RELIVE_OWNED)
        raise_exit_code(EXIT_OWNED);
    else if (status != RELIVE_OK)
        raise_exit_code(EXIT_REFUSED);
}

void report_log(void *context, const relive_log_entry *entry)
{
    (void)context;
    if (entry->level == RELIVE_LOG_INFO)
        return;
    unsigned long long earlier = atomic_fetch_add(&log_entries, 1);
    if (earlier < MAX_LOG_ENTRIES)
        report_note("warning: %s", entry->text);
    else if (earlier == MAX_LOG_ENTRIES)
        report_note("further warnings are not shown");
}

enum exit_code report_exit_code(void)
{
    return (enum exit_code)atomic_load(&exit_code);
}
