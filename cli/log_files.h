/* Where the lines of a flow's `log` actors go: files that hold each once, and standard output. */
#ifndef RELIVE_CLI_LOG_FILES_H
#define RELIVE_CLI_LOG_FILES_H

#include "runtime/flows/flow.h"

/* Starts zeroed, but for `store`. */
struct log_files {
    const char *store; /* its path, which no log may lead into */
    struct log_file *first;
};

/* A write to standard output that is closed or full is RELIVE_STOPPED; output_finish reports it. */
struct flow_sink log_files_sink(struct log_files *files);
void log_files_close(struct log_files *files);

#endif
