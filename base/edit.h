/* Inside a relive_edit. */
#ifndef RELIVE_BASE_EDIT_H
#define RELIVE_BASE_EDIT_H

#include "base/buffer.h"

#include <relive/edit.h>

struct relive_edit {
    const struct allocator *allocator; /* owns all that the state points to */
    relive_error *error;               /* gets the first failure; may be NULL */
    relive_status status;              /* the first failure */
    struct buffer *saved; /* in `save`, gets the payload's stored form appended; else NULL */
    const ProtobufCMessageDescriptor *saved_descriptor; /* of that payload, where it is known */
    bool has_saved;
    const void *data;
    const char *actor;
};

static inline relive_edit rl_edit(const struct allocator *allocator, relive_error *error)
{
    return (relive_edit){.allocator = allocator, .error = error};
}

/* How a callback ended, given what it returned: the first failure on the edit wins. Fills in the
 * error for a callback that failed without a word. `callback` is its name, such as "apply". */
relive_status rl_edit_finish(relive_edit *edit, relive_status returned, const char *callback);

#endif
