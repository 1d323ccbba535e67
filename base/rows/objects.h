/* Rows from JSON: a line each, or the items of an array, or objects that span lines. */
#ifndef RELIVE_BASE_ROWS_OBJECTS_H
#define RELIVE_BASE_ROWS_OBJECTS_H

#include "base/rows/input.h"
#include "base/rows/names.h"

struct objects {
    bool by_line; /* else a row ends where its brackets close */
    bool in_array;
    struct arena tree;
    struct buffer json;
};

enum rows_outcome rl_objects_next(struct objects *objects, struct input *input,
                                  struct wanted *wanted, struct row *row, relive_error *error);

#endif
