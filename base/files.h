/* Whole reads and writes of a file, and the parts of a path. A tool header. */
#ifndef RELIVE_BASE_FILES_H
#define RELIVE_BASE_FILES_H

#include "base/bytes.h"
#include "base/tool.h"

/* Both give 0 or an errno. Reading past the end of the file is ENODATA. Writing past the limit on
 * a file's size is EFBIG, and raises no signal. */
int rl_file_read(int descriptor, void *bytes, size_t size, size_t offset);
RELIVE_TOOL int rl_file_write(int descriptor, const void *bytes, size_t size, size_t offset);

/* Within the path: "code/shop/" gives "shop". */
RELIVE_TOOL struct slice rl_path_last_part(const char *path);

#endif
