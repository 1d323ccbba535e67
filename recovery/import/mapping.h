/* What a row means: whose event it is, of which type, and under which id. */
#ifndef RELIVE_RECOVERY_IMPORT_MAPPING_H
#define RELIVE_RECOVERY_IMPORT_MAPPING_H

#include "base/rows/rows.h"
#include "recovery/import/cargo.h"
#include "recovery/import/import.h"

#include <relive/limits.h>

struct mapping {
    const struct import_request *request;
    size_t prefix_size; /* of "kind/", or of the whole name if that is the file's */
    char actor[RELIVE_MAX_NAME_BYTES + 1];
};

/* Asks a new reader for the request's fields. */
relive_status rl_mapping_want(const struct import_request *request, struct rows *rows,
                              relive_error *error);
/* For one pass over a file. `name` is the file's without its folder, or NULL if it has none. */
relive_status rl_mapping_init(struct mapping *mapping, const struct import_request *request,
                              const char *name, relive_error *error);
/* The result borrows from the mapping and the row. RELIVE_INVALID for a bad row. Errors name line
 * and column. */
relive_status rl_mapping_apply(struct mapping *mapping, const struct row *row,
                               struct cargo_row *result, relive_error *error);

#endif
