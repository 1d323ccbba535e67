/* Splits a file into lines, in bounded memory. */
#include "cli/lines.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    READ_BYTES = 256 * 1024,
    MAX_DISCARDED_BYTES = 1 << 30
};

relive_status lines_open(struct lines *lines, const char *path, relive_error *error)
{
    bool is_standard = !path || strcmp(path, "-") == 0;
    *lines = (struct lines){
        .name = is_standard ? "standard input" : path,
        .descriptor = is_standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC),
        .bytes = rl_buffer(rl_system_allocator()),
    };
    struct stat about;
    int number = 0;
    if (lines->descriptor < 0 || fstat(lines->descriptor, &about) < 0)
        number = errno;
    else if (S_ISDIR(about.st_mode))
        number = EISDIR;
    else if ((fcntl(lines->descriptor, F_GETFL) & O_ACCMODE) == O_WRONLY)
        number = EBADF;
    if (!number)
        return RELIVE_OK;
    lines_close(lines);
    return rl_fail(error, RELIVE_IO, "cannot read %s: %s; give a file, or - for standard input",
                   lines->name, strerror(number));
}

void lines_close(struct lines *lines)
{
    if (lines->descriptor > STDIN_FILENO)
        close(lines->descriptor);
    lines->descriptor = -1;
    rl_buffer_free(&lines->bytes);
}

static bool is_blank(struct slice text)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        if (byte != ' ' && byte != '\t' && byte != '\r' && byte != '\n')
            return false;
    }
    return true;
}

/* At the start of any line, since files that begin with one get joined. */
static struct slice without_mark(struct slice text)
{
    size_t size = strlen(BYTE_ORDER_MARK);
    if (text.size >= size && memcmp(text.data, BYTE_ORDER_MARK, size) == 0)
        return rl_slice(text.data + size, text.size - size);
    return text;
}

bool lines_next(struct lines *lines, struct line *line)
{
    const uint8_t *data = lines->bytes.data;
    size_t size = lines->bytes.size;
    while (lines->start < size) {
        const uint8_t *newline = memchr(data + lines->searched, '\n', size - lines->searched);
        size_t end = newline ? (size_t)(newline - data) : size;
        struct slice text = rl_slice(data + lines->start, end - lines->start);
        bool too_long = text.size > MAX_LINE_BYTES;
        bool is_rest = lines->discarding;
        lines->searched = newline ? end + 1 : end;
        if (!newline && !lines->ended && !too_long && !is_rest)
            return false;

        lines->start = lines->searched;
        lines->discarding = !newline && (too_long || is_rest);
        lines->discarded = lines->discarding ? lines->discarded + text.size : 0;
        if (is_rest)
            continue;
        *line = (struct line){
            .number = ++lines->number,
            .text = too_long ? rl_slice(data, 0) : without_mark(text),
            .too_long = too_long,
        };
        if (too_long || !is_blank(line->text))
            return true;
    }
    return false;
}

static void drop_taken(struct lines *lines)
{
    struct buffer *bytes = &lines->bytes;
    if (lines->start == bytes->size) {
        rl_buffer_reset(bytes, 4 * (size_t)READ_BYTES);
    } else if (lines->start) {
        bytes->size -= lines->start;
        memmove(bytes->data, bytes->data + lines->start, bytes->size);
    }
    lines->searched -= lines->start;
    lines->start = 0;
}

relive_status lines_read(struct lines *lines, relive_error *error)
{
    drop_taken(lines);
    if (lines->discarded > MAX_DISCARDED_BYTES) {
        lines->ended = true;
        return rl_fail(error, RELIVE_INVALID,
                       "line %llu of %s has not ended within the limit of %d bytes, so no more is "
                       "read; give one command a line",
                       (unsigned long long)lines->number, lines->name, MAX_DISCARDED_BYTES);
    }
    uint8_t *room = rl_buffer_reserve(&lines->bytes, READ_BYTES);
    ssize_t size = room ? read(lines->descriptor, room, READ_BYTES) : -1;
    int number = room ? errno : ENOMEM;
    if (size >= 0) {
        lines->bytes.size += (size_t)size;
        lines->ended = size == 0;
        return RELIVE_OK;
    }
    if (number == EINTR || number == EAGAIN)
        return RELIVE_OK;
    lines->ended = true;
    lines->start = lines->searched = lines->bytes.size;
    return rl_fail_errno(error, number, "cannot read %s after line %llu", lines->name,
                         (unsigned long long)lines->number);
}

static bool holds_text(const struct lines *lines)
{
    return lines->start < lines->bytes.size &&
           !is_blank(rl_slice(lines->bytes.data + lines->start, lines->bytes.size - lines->start));
}

bool lines_remain(struct lines *lines)
{
    struct pollfd watch = {.fd = lines->descriptor, .events = POLLIN};
    if (!holds_text(lines) && !lines->ended && poll(&watch, 1, 0) > 0 &&
        lines_read(lines, NULL) != RELIVE_OK)
        return true;
    return holds_text(lines);
}
