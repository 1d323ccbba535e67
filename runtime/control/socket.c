/* Making and reaching the socket in a store's folder. */
#include "runtime/control/link.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    BACKLOG = 128,
    MODE = 0600,
};

/* An address holds only 107 bytes, so it names the folder by its descriptor. */
static struct sockaddr_un address_in(int folder)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path,
                   "/proc/self/fd/%d/" CONTROL_SOCKET_NAME, folder);
    return address;
}

static int make_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static int give_up(int descriptor)
{
    int cause = errno;
    close(descriptor);
    errno = cause;
    return -1;
}

int rl_control_listen(int folder)
{
    struct stat about;
    if (fstatat(folder, CONTROL_SOCKET_NAME, &about, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISSOCK(about.st_mode))
        unlinkat(folder, CONTROL_SOCKET_NAME, 0);
    int descriptor = make_socket();
    if (descriptor < 0)
        return -1;
    /* The file is born with the socket's mode, less the umask; the second call undoes the umask.
     * Nobody can connect before `listen`. */
    (void)fchmod(descriptor, MODE);
    const struct sockaddr_un address = address_in(folder);
    if (bind(descriptor, (const struct sockaddr *)&address, sizeof address) < 0 ||
        fchmodat(folder, CONTROL_SOCKET_NAME, MODE, 0) < 0 || listen(descriptor, BACKLOG) < 0)
        return give_up(descriptor);
    return descriptor;
}

int rl_control_connect(int folder)
{
    int descriptor = make_socket();
    const struct sockaddr_un address = address_in(folder);
    if (descriptor >= 0 &&
        connect(descriptor, (const struct sockaddr *)&address, sizeof address) < 0)
        return give_up(descriptor);
    return descriptor;
}
