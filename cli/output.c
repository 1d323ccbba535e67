/* Standard output, buffered, in whole lines. */
#include "cli/output.h"

#include "cli/report.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PENDING_BYTES = 64 * 1024,
    KEPT_LINE_BYTES = 1024 * 1024,
};

static int descriptor = STDOUT_FILENO;
static bool is_pipe;
static int failure; /* the errno of the first write that failed */
static uint8_t pending[PENDING_BYTES];
static size_t pending_size;

/* A lock that a signal handler can take. Only a crash ever contends for it. */
static atomic_flag busy = ATOMIC_FLAG_INIT;
static _Thread_local unsigned lock_depth;

static void lock(void)
{
    if (lock_depth++ > 0)
        return;
    /* Pairs with the release in unlock. */
    while (atomic_flag_test_and_set_explicit(&busy, memory_order_acquire))
        poll(NULL, 0, 1);
}

static void unlock(void)
{
    if (--lock_depth == 0)
        atomic_flag_clear_explicit(&busy, memory_order_release);
}

void output_start(void)
{
    /* A file of the store must never get the number of a closed standard stream. The stand-in is
     * opened the wrong way round, so that using it fails as using the closed one would. */
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0 &&
            open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
            _exit(EXIT_REFUSED);

    int own = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (own >= 0) {
        descriptor = own;
        dup2(STDERR_FILENO, STDOUT_FILENO);
    }
    struct stat about;
    is_pipe = fstat(descriptor, &about) == 0 && S_ISFIFO(about.st_mode);
}

/* A pipe takes up to PIPE_BUF bytes whole or not at all. With writes that end at a line's end
 * within that size, even SIGKILL leaves the reader no half line. */
static size_t next_write_size(struct slice bytes)
{
    if (!is_pipe || bytes.size <= PIPE_BUF)
        return bytes.size;
    const uint8_t *end = memrchr(bytes.data, '\n', PIPE_BUF);
    if (!end)
        end = memchr(bytes.data, '\n', bytes.size);
    return end ? (size_t)(end - bytes.data) + 1 : bytes.size;
}

static void write_through(struct slice bytes)
{
    while (bytes.data && bytes.size && !failure) {
        ssize_t written = write(descriptor, bytes.data, next_write_size(bytes));
        if (written >= 0)
            bytes = rl_slice(bytes.data + written, bytes.size - (size_t)written);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            failure = errno;
    }
}

void output_flush(void)
{
    lock();
    size_t size = pending_size;
    pending_size = 0;
    write_through(rl_slice(pending, size));
    unlock();
}

void output_write(struct slice bytes)
{
    lock();
    if (bytes.size > sizeof pending - pending_size)
        output_flush();
    if (bytes.size > sizeof pending) {
        write_through(bytes);
    } else {
        rl_put_slice(pending + pending_size, bytes);
        pending_size += bytes.size;
    }
    unlock();
}

void output_text(const char *text)
{
    output_write(rl_slice_of(text));
}

void output_count(uint64_t count)
{
    char digits[sizeof "18446744073709551615"];
    size_t first = sizeof digits;
    do
        digits[--first] = (char)('0' + count % 10);
    while (count /= 10);
    output_write(rl_slice(digits + first, sizeof digits - first));
}

void output_line(struct buffer *line)
{
    rl_buffer_append_u8(line, '\n');
    if (line->failed || !line->data) {
        output_flush();
        failure = failure ? failure : ENOMEM;
    } else {
        output_write(rl_buffer_slice(line));
    }
    rl_buffer_reset(line, KEPT_LINE_BYTES);
}

bool output_is_terminal(void)
{
    return isatty(descriptor);
}

bool output_is_open(void)
{
    return !failure;
}

bool output_has_reader(void)
{
    struct pollfd watch = {.fd = descriptor};
    if (!failure && poll(&watch, 1, 0) > 0 && (watch.revents & (POLLERR | POLLHUP)))
        failure = EPIPE;
    return !failure;
}

void output_finish(void)
{
    output_flush();
    /* Some file systems tell of a full disk only now. */
    if (close(descriptor) < 0 && errno != EINTR && !failure)
        failure = errno;
    if (failure && failure != EPIPE)
        report_failure(RELIVE_IO, "cannot write to standard output: %s; the output is incomplete",
                       strerror(failure));
}

void output_seize(void)
{
    lock();
}
