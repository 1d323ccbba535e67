/* Stand-ins for closed standard streams. */
#include "base/standard_streams.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

relive_status rl_hold_standard_streams(relive_error *error)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) >= 0 || errno != EBADF)
            continue;
        /* A folder is the last resort, since it would lead out of a later chroot. */
        int stand_in = open("/dev/null", O_PATH | O_CLOEXEC);
        if (stand_in < 0)
            stand_in = open("/", O_PATH | O_CLOEXEC);
        if (stand_in < 0)
            return rl_fail_errno(error, errno, "cannot hold the closed descriptor %d", stream);
        if (stand_in > STDERR_FILENO) /* another thread was quicker */
            close(stand_in);
    }
    return RELIVE_OK;
}
