/* Whole reads and writes of a file, and the parts of a path. */
#include "base/files.h"

#include "base/quota.h"

#include <errno.h>
#include <unistd.h>

int rl_file_read(int descriptor, void *bytes, size_t size, size_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pread(descriptor, (uint8_t *)bytes + done, size - done, (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return count == 0 ? ENODATA : errno;
    }
    return 0;
}

int rl_file_write(int descriptor, const void *bytes, size_t size, size_t offset)
{
    bool is_held = rl_size_signal_hold();
    int result = 0;
    for (size_t done = 0; done < size && !result;) {
        ssize_t count =
            pwrite(descriptor, (const uint8_t *)bytes + done, size - done, (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            result = count == 0 ? EIO : errno;
    }
    rl_size_signal_drop(is_held);
    return result;
}

struct slice rl_path_last_part(const char *path)
{
    size_t end = strlen(path);
    while (end && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start && path[start - 1] != '/')
        start--;
    return rl_slice(path + start, end - start);
}
