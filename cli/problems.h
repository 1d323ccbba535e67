/* What `verify` and `recover` found, kept ready to print: as a JSON array, or a line each.
 * Printing allocates nothing, so the crash handler can still give their one object. */
#ifndef RELIVE_CLI_PROBLEMS_H
#define RELIVE_CLI_PROBLEMS_H

#include "base/buffer.h"
#include "cli/verb.h"

#include <relive/journal.h>

struct problems {
    bool as_json;
    struct buffer text;
    size_t whole; /* how many of its bytes are whole problems */
    uint64_t count;
    uint64_t left_out; /* of `count`: those past the bound on memory */
    bool crashed;      /* reading the store crashed, which is one more */
};

struct problems problems_create(const struct invocation *call);
void problems_free(struct problems *problems);

/* Its context is a struct problems. */
relive_problem_fn problems_add;
/* A failure that has no place in the log, such as that of opening the store. */
void problems_add_error(struct problems *problems, const relive_error *error);
void problems_add_crash(struct problems *problems);

/* `label` starts each line for people. */
void problems_print(const struct problems *problems, const char *label);

#endif
