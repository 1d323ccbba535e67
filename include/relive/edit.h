/* Changing a protobuf state safely. Room: base.
 *
 * The library owns the state and only lends the event, so a state must never point into an event,
 * and nothing in it may be passed to free. Assign numbers directly; change strings, bytes,
 * sub-messages and lists with these calls, which copy deeply and release what they replace.
 *
 * `message` is the state or any message inside it, and `field` is a name from the .proto file.
 * Setting a member of a oneof releases the member that was set; relive_clear it before assigning a
 * number to another. A call that fails changes nothing and makes the callback fail, whatever the
 * callback returns. The value may point into the state itself. */
#ifndef RELIVE_EDIT_H
#define RELIVE_EDIT_H

#include <relive/message.h>
#include <relive/status.h>

RELIVE_BEGIN_DECLARATIONS

/* Lent to the callbacks that make or change a state. It offers no clock and no way to send. */
typedef struct relive_edit relive_edit;

/* A NULL `text` or `value`, which is how an event holds an unset field, clears the field. */
RELIVE_API relive_status relive_set_string(relive_edit *edit, ProtobufCMessage *message,
                                           const char *field, const char *text);
RELIVE_API relive_status relive_set_bytes(relive_edit *edit, ProtobufCMessage *message,
                                          const char *field, const void *data, size_t size);
RELIVE_API relive_status relive_set_message(relive_edit *edit, ProtobufCMessage *message,
                                            const char *field, const ProtobufCMessage *value);

/* Add to the end of a repeated field. Pointers into the field's array do not survive it. */
RELIVE_API relive_status relive_append_string(relive_edit *edit, ProtobufCMessage *message,
                                              const char *field, const char *text);
RELIVE_API relive_status relive_append_bytes(relive_edit *edit, ProtobufCMessage *message,
                                             const char *field, const void *data, size_t size);
RELIVE_API relive_status relive_append_message(relive_edit *edit, ProtobufCMessage *message,
                                               const char *field, const ProtobufCMessage *value);
/* A number, bool or enum. `size` is `sizeof *value`, and must be that of the field's elements. */
RELIVE_API relive_status relive_append_value(relive_edit *edit, ProtobufCMessage *message,
                                             const char *field, const void *value, size_t size);

/* Removes one element of a repeated field, and keeps the order of the rest. */
RELIVE_API relive_status relive_remove(relive_edit *edit, ProtobufCMessage *message,
                                       const char *field, size_t index);
/* Puts any field back to its default. */
RELIVE_API relive_status relive_clear(relive_edit *edit, ProtobufCMessage *message,
                                      const char *field);

/* The kind's `data`. It must not change what stored events mean. */
RELIVE_API const void *relive_edit_data(const relive_edit *edit);
/* In `init`, the name of the actor that the state is for; else NULL. */
RELIVE_API const char *relive_edit_actor(const relive_edit *edit);

/* In a kind's `save`: this payload is the state. Encodes it before it returns. */
RELIVE_API relive_status relive_save_as(relive_edit *edit, const ProtobufCMessage *payload);

/* Says why the callback cannot do its work. Returns RELIVE_FAILED, for the callback to return. */
RELIVE_API relive_status relive_edit_fail(relive_edit *edit, const char *format, ...)
    RELIVE_PRINTF(2, 3);

RELIVE_END_DECLARATIONS
#endif
