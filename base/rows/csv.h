/* Rows from CSV. */
#ifndef RELIVE_BASE_ROWS_CSV_H
#define RELIVE_BASE_ROWS_CSV_H

#include "base/rows/layout.h"

struct csv {
    struct dialect dialect;
    struct record record;
    struct arena header; /* holds the columns */
    struct column *columns;
    size_t width;       /* 0 until the header is read */
    size_t named_width; /* up to the last column that has a name */
    struct arena values;
    struct buffer json;
    struct buffer canonical;
    bool folds_keys; /* they are spelt otherwise in `canonical` */
};

void rl_csv_init(struct csv *csv, const struct allocator *allocator);
/* Leaves it as rl_csv_init does. */
void rl_csv_free(struct csv *csv);
enum rows_outcome rl_csv_next(struct csv *csv, struct input *input, struct wanted *wanted,
                              struct row *row, relive_error *error);

#endif
