/* SIGINT and SIGTERM as a request to stop. */
#include "cli/stop.h"

#include "cli/report.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

static atomic_bool requested;
static int wake = -1;

static void on_signal(int number)
{
    (void)number;
    int saved = errno;
    atomic_store(&requested, true);
    ssize_t written = write(wake, &(uint64_t){1}, sizeof(uint64_t));
    (void)written;
    errno = saved;
}

bool stop_listen(void)
{
    wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake < 0) {
        report_failure(RELIVE_IO, "cannot listen for signals: %s", strerror(errno));
        return false;
    }
    struct sigaction action = {.sa_handler = on_signal};
    action.sa_flags = (int)(SA_RESTART | SA_RESETHAND);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    return true;
}

bool stop_is_requested(void)
{
    return atomic_load(&requested);
}

int stop_descriptor(void)
{
    return wake;
}
