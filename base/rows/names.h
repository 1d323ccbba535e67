/* The fields that a caller wants, and how their names are matched. */
#ifndef RELIVE_BASE_ROWS_NAMES_H
#define RELIVE_BASE_ROWS_NAMES_H

#include "base/rows/rows.h"

struct wanted_field {
    struct slice name; /* a NUL follows it */
    bool required;
    size_t column; /* in CSV; SIZE_MAX if there is none */
};

struct wanted {
    struct wanted_field *fields;
    struct row_value *values;
    size_t count;
};

/* Without the spaces, tabs, line ends and no-break spaces at its ends. */
struct slice rl_trim(struct slice text);
/* Equal but for letter case, spaces and underscores. */
bool rl_names_are_alike(struct slice a, struct slice b);

/* The object's member of that name or path, as rl_rows_want says; NULL if there is none. `noun` is
 * "column" or "key". RELIVE_INVALID if two are alike, or if a required one is missing. */
relive_status rl_field_find(const struct json *object, const struct wanted_field *field,
                            const char *noun, const struct json **found, relive_error *error);

#endif
