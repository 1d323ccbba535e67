/* A job's private folder, and the files in it. */
#ifndef RELIVE_RUNTIME_FLOWS_SPARK_FOLDER_H
#define RELIVE_RUNTIME_FLOWS_SPARK_FOLDER_H

#include "base/buffer.h"

#include <limits.h>
#include <relive/status.h>

struct spark_folder {
    char path[PATH_MAX]; /* absolute; empty until it is made */
    int descriptor;      /* locked, which shows that the job's owner lives */
};

/* Under `parent`, or the temporary folder for NULL. It first removes those that dead processes of
 * this machine left there. */
relive_status rl_spark_folder_make(struct spark_folder *folder, const char *parent,
                                   relive_error *error);
/* Does nothing to one that was never made. */
void rl_spark_folder_remove(struct spark_folder *folder);

relive_status rl_spark_folder_write(const struct spark_folder *folder, const char *name,
                                    struct slice bytes, relive_error *error);
/* Replaces `to` with a file's last `most` bytes or fewer. `*whole` says if that is all of it. */
relive_status rl_spark_read_end(int folder, const char *name, size_t most, struct buffer *to,
                                bool *whole, relive_error *error);
/* Takes the first line off `rest`, without its end. False if nothing is left. */
bool rl_spark_next_line(struct slice *rest, struct slice *line);

#endif
