/* `send`'s input and output. */
#include "cli/commands.h"

#include "cli/output.h"
#include "cli/report.h"
#include "cli/stop.h"

#include <inttypes.h>
#include <poll.h>

static bool read_kept(const struct buffer *kept, size_t *at, size_t end, struct line *line)
{
    if (*at == end)
        return false;
    struct reader reader = rl_reader(rl_slice(kept->data + *at, end - *at));
    *line = rl_line_read(&reader);
    *at = end - reader.left;
    return true;
}

bool commands_next(void *context, struct line *line)
{
    struct commands *commands = context;
    if (read_kept(&commands->kept, &commands->given, commands->kept.size, line))
        return true;
    if (!lines_next(&commands->lines, line))
        return false;
    commands->last_taken = line->number;
    return true;
}

bool commands_keep(struct commands *commands, const struct line *line)
{
    struct buffer *kept = &commands->kept;
    if (line->number <= commands->last_kept)
        return true;
    if (commands->answered > kept->size / 2) {
        kept->size -= commands->answered;
        memmove(kept->data, kept->data + commands->answered, kept->size);
        commands->answered = 0;
    }
    commands->given = kept->size;
    rl_line_append(kept, line);
    if (kept->failed) {
        kept->size = commands->given;
        return false;
    }
    commands->given = kept->size;
    commands->last_kept = line->number;
    return true;
}

bool commands_release(struct commands *commands, struct line *line)
{
    return read_kept(&commands->kept, &commands->answered, commands->given, line);
}

void commands_print(void *context, uint64_t line_number, relive_status status, struct buffer *reply)
{
    struct commands *commands = context;
    output_line(reply);
    commands->replies++;
    commands->last_replied = line_number;
    if (status == RELIVE_OK || status == RELIVE_REJECTED)
        return;
    report_status(status == RELIVE_DAMAGED ? RELIVE_DAMAGED : RELIVE_FAILED);
    if (commands->bad++ == 0)
        commands->first_bad = line_number;
}

bool commands_must_stop(void)
{
    return stop_is_requested() || !output_is_open();
}

void commands_await(struct commands *commands, bool wants_input, int descriptor, short events,
                    int timeout_ms, bool is_stopping)
{
    struct lines *lines = &commands->lines;
    struct pollfd watched[] = {
        {.fd = wants_input && !lines->ended ? lines->descriptor : -1, .events = POLLIN},
        {.fd = descriptor, .events = events},
        {.fd = is_stopping ? -1 : stop_descriptor(), .events = POLLIN},
    };
    output_flush();
    if (!is_stopping && commands_must_stop())
        return;
    relive_error error;
    if (poll(watched, COUNT_OF(watched), timeout_ms) > 0 && watched[0].revents)
        report_check(lines_read(lines, &error), &error);
}

void commands_summarise(struct commands *commands)
{
    struct lines *lines = &commands->lines;
    output_flush();
    if (commands->bad)
        report_note("%s, line %" PRIu64 ": %" PRIu64 " of %" PRIu64 " commands did not succeed, "
                    "starting here; each reply says why",
                    lines->name, commands->first_bad, commands->bad, commands->replies);
    if (commands->last_replied < commands->last_taken || lines_remain(lines))
        report_failure(RELIVE_CLOSED, "%s: stopped early; nothing after line %" PRIu64 " was sent",
                       lines->name, commands->last_replied);
}
