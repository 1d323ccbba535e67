/* Finding a CSV file's delimiter and header from its first records. */
#ifndef RELIVE_BASE_ROWS_LAYOUT_H
#define RELIVE_BASE_ROWS_LAYOUT_H

#include "base/rows/cells.h"
#include "base/rows/input.h"
#include "base/rows/names.h"

/* Sets the dialect and moves the input to the header: ROWS_ROW. ROWS_END if all of it is blank.
 * After ROWS_WAITING it is called again. `record` is scratch. */
enum rows_outcome rl_layout_find(struct input *input, const struct wanted *wanted,
                                 struct record *record, struct dialect *dialect,
                                 relive_error *error);

#endif
