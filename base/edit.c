/* The helpers that change a protobuf state. Each makes its copy before it releases anything, so
 * that a failure changes nothing and a value may come from the state itself. */
#include "base/edit.h"

#include "base/error.h"
#include "base/field.h"
#include "base/message.h"
#include "base/proto.h"

#include <malloc.h>
#include <relive/limits.h>

/* One call of a helper. */
struct change {
    relive_edit *edit;
    const char *helper;
    ProtobufCMessage *message;
    const char *field_name;
    const ProtobufCFieldDescriptor *field; /* once it is found */
};

/* Room for one value of any field. */
union value {
    uint64_t number;
    void *pointer;
    ProtobufCBinaryData bytes;
};

/* Only the first failure is told. */
static relive_error *error_of(const relive_edit *edit)
{
    return edit && edit->status == RELIVE_OK ? edit->error : NULL;
}

static relive_status remember(relive_edit *edit, relive_status status, const char *helper)
{
    if (edit && status != RELIVE_OK && edit->status == RELIVE_OK)
        edit->status = rl_context(edit->error, status, "%s", helper);
    return status;
}

static relive_status finish(const struct change *change, relive_status status)
{
    return remember(change->edit, status, change->helper);
}

static relive_status refuse(const struct change *change, const char *cause)
{
    return rl_fail(error_of(change->edit), RELIVE_INVALID, "%.200s.%.200s %s",
                   change->message->descriptor->name, change->field_name, cause);
}

static relive_status find_field(struct change *change)
{
    relive_error *error = error_of(change->edit);
    if (!change->edit || !change->message || !change->field_name)
        return rl_fail(error, RELIVE_MISUSE, "the message or the field's name is NULL");
    const ProtobufCMessageDescriptor *type = change->message->descriptor;
    if (!type || type->magic != PROTOBUF_C__MESSAGE_DESCRIPTOR_MAGIC || !type->name)
        return rl_fail(error, RELIVE_INVALID, "it was not given a protobuf message with names");
    change->field = protobuf_c_message_descriptor_get_field_by_name(type, change->field_name);
    if (!change->field)
        return rl_fail(error, RELIVE_INVALID, "%.200s has no field " QUOTED, type->name,
                       change->field_name);
    return RELIVE_OK;
}

static relive_status find_shaped(struct change *change, bool repeated)
{
    relive_status status = find_field(change);
    if (status != RELIVE_OK || rl_field_is_repeated(change->field) == repeated)
        return status;
    return refuse(change, repeated ? "is not repeated" : "is repeated; append to it instead");
}

/* `value` is as the field holds it: it points to a pointer, or to a ProtobufCBinaryData. */
static relive_status check_value(const struct change *change, ProtobufCType type, const void *value)
{
    if (change->field->type != type)
        return refuse(change, type == PROTOBUF_C_TYPE_STRING  ? "does not hold strings"
                              : type == PROTOBUF_C_TYPE_BYTES ? "does not hold bytes"
                                                              : "does not hold messages");
    if (type == PROTOBUF_C_TYPE_BYTES) {
        const ProtobufCBinaryData *bytes = value;
        if (bytes->len > RELIVE_MAX_SNAPSHOT_BYTES)
            return refuse(change, "was given more bytes than a state may hold");
        return bytes->len && !bytes->data ? refuse(change, "was given a size but no data")
                                          : RELIVE_OK;
    }
    const void *pointer = *(const void *const *)value;
    if (!pointer)
        return rl_field_is_repeated(change->field) ? refuse(change, "cannot hold NULL") : RELIVE_OK;
    if (type == PROTOBUF_C_TYPE_STRING)
        return RELIVE_OK;
    const ProtobufCMessage *message = pointer;
    if (message->descriptor && message->descriptor != change->field->descriptor)
        return refuse(change, "holds messages of another type");
    return rl_proto_check_child(message, error_of(change->edit));
}

/* Frees the field's values, and leaves it zeroed. A oneof's member that is not set has none. */
static void release_field(const struct change *change, const ProtobufCFieldDescriptor *field)
{
    struct field_values values = rl_field_values(change->message, field);
    for (size_t i = 0; i < values.count && !rl_field_is_scalar(field); i++)
        rl_proto_free_value(field, rl_field_value(field, values, i), change->edit->allocator);
    if (rl_field_is_repeated(field)) {
        rl_release(change->edit->allocator, values.first);
        *(void **)rl_field_member(change->message, field) = NULL;
        *rl_field_count(change->message, field) = 0;
    } else if (values.count) {
        memset(values.first, 0, rl_field_size(field));
        if (rl_field_is_in_oneof(field) || rl_field_has_flag(field))
            *rl_field_presence(change->message, field) = 0;
    }
}

static relive_status clear(const struct change *change)
{
    const ProtobufCFieldDescriptor *field = change->field;
    if (rl_field_is_repeated(field) || rl_field_is_in_oneof(field)) {
        release_field(change, field);
        return RELIVE_OK;
    }
    /* Only a fresh message knows every default: a proto2 enum's is not in the descriptor. */
    ProtobufCMessage *fresh = rl_proto_create(change->message->descriptor, change->edit->allocator);
    if (!fresh)
        return rl_no_memory(error_of(change->edit));
    release_field(change, field);
    memcpy(rl_field_member(change->message, field), rl_field_member(fresh, field),
           rl_field_size(field));
    rl_release(change->edit->allocator, fresh);
    return RELIVE_OK;
}

static relive_status replace(const struct change *change, const void *value)
{
    const ProtobufCFieldDescriptor *field = change->field, *old = field;
    if (field->type != PROTOBUF_C_TYPE_BYTES && !*(const void *const *)value)
        return clear(change);
    union value copy;
    if (!rl_proto_copy_value(field, &copy, value, change->edit->allocator))
        return rl_no_memory(error_of(change->edit));
    if (rl_field_is_in_oneof(field))
        old = protobuf_c_message_descriptor_get_field(change->message->descriptor,
                                                      *rl_field_presence(change->message, field));
    if (old)
        release_field(change, old);
    memcpy(rl_field_member(change->message, field), &copy, rl_field_size(field));
    rl_field_mark_set(change->message, field);
    return RELIVE_OK;
}

/* protobuf-c keeps no capacity, and an unpacked array has none to spare. So the array is asked to
 * be the next power of two, which moves it only when it has doubled. The C library can also say
 * that no call is needed, which matters under a sanitizer, whose realloc always copies. */
static void *make_room(const struct allocator *allocator, void *array, size_t needed_bytes)
{
    size_t bytes = 2 * sizeof(uint64_t);
    while (bytes < needed_bytes)
        bytes *= 2;
    if (array && allocator == rl_system_allocator() && malloc_usable_size(array) >= bytes)
        return array;
    return rl_reallocate(allocator, array, bytes);
}

static relive_status push(const struct change *change, const void *value)
{
    const ProtobufCFieldDescriptor *field = change->field;
    const struct allocator *allocator = change->edit->allocator;
    union value copy;
    if (!rl_proto_copy_value(field, &copy, value, allocator))
        return rl_no_memory(error_of(change->edit));
    struct field_values values = rl_field_values(change->message, field);
    values.first = make_room(allocator, values.first, (values.count + 1) * rl_field_size(field));
    if (!values.first) {
        rl_proto_free_value(field, &copy, allocator);
        return rl_no_memory(error_of(change->edit));
    }
    memcpy(rl_field_value(field, values, values.count), &copy, rl_field_size(field));
    *(void **)rl_field_member(change->message, field) = values.first;
    *rl_field_count(change->message, field) = values.count + 1;
    return RELIVE_OK;
}

enum placing {
    SET,
    APPEND
};

static relive_status put(struct change *change, enum placing placing, ProtobufCType type,
                         const void *value)
{
    relive_status status = find_shaped(change, placing == APPEND);
    if (status == RELIVE_OK)
        status = check_value(change, type, value);
    if (status == RELIVE_OK)
        status = placing == APPEND ? push(change, value) : replace(change, value);
    return finish(change, status);
}

static relive_status put_bytes(struct change *change, enum placing placing, const void *data,
                               size_t size)
{
    /* It is only read, but protobuf-c has no constant form of this struct. */
    ProtobufCBinaryData bytes = {.len = size};
    memcpy(&bytes.data, &data, sizeof data);
    return put(change, placing, PROTOBUF_C_TYPE_BYTES, &bytes);
}

relive_status relive_set_string(relive_edit *edit, ProtobufCMessage *message, const char *field,
                                const char *text)
{
    struct change change = {edit, __func__, message, field, NULL};
    return put(&change, SET, PROTOBUF_C_TYPE_STRING, &text);
}

relive_status relive_set_bytes(relive_edit *edit, ProtobufCMessage *message, const char *field,
                               const void *data, size_t size)
{
    struct change change = {edit, __func__, message, field, NULL};
    return put_bytes(&change, SET, data, size);
}

relive_status relive_set_message(relive_edit *edit, ProtobufCMessage *message, const char *field,
                                 const ProtobufCMessage *value)
{
    struct change change = {edit, __func__, message, field, NULL};
    return put(&change, SET, PROTOBUF_C_TYPE_MESSAGE, &value);
}

relive_status relive_append_string(relive_edit *edit, ProtobufCMessage *message, const char *field,
                                   const char *text)
{
    struct change change = {edit, __func__, message, field, NULL};
    return put(&change, APPEND, PROTOBUF_C_TYPE_STRING, &text);
}

relive_status relive_append_bytes(relive_edit *edit, ProtobufCMessage *message, const char *field,
                                  const void *data, size_t size)
{
    struct change change = {edit, __func__, message, field, NULL};
    return put_bytes(&change, APPEND, data, size);
}

relive_status relive_append_message(relive_edit *edit, ProtobufCMessage *message, const char *field,
                                    const ProtobufCMessage *value)
{
    struct change change = {edit, __func__, message, field, NULL};
    return put(&change, APPEND, PROTOBUF_C_TYPE_MESSAGE, &value);
}

relive_status relive_append_value(relive_edit *edit, ProtobufCMessage *message, const char *field,
                                  const void *value, size_t size)
{
    struct change change = {edit, __func__, message, field, NULL};
    relive_status status = find_shaped(&change, true);
    if (status != RELIVE_OK)
        return finish(&change, status);
    if (!rl_field_is_scalar(change.field))
        status = refuse(&change, "does not hold numbers, bools or enums");
    else if (!value)
        status = refuse(&change, "cannot hold NULL");
    else if (size != rl_field_size(change.field))
        status = rl_fail(error_of(edit), RELIVE_INVALID,
                         "%.200s.%.200s holds values of %zu bytes, not %zu",
                         message->descriptor->name, field, rl_field_size(change.field), size);
    else
        status = push(&change, value);
    return finish(&change, status);
}

static relive_status remove_element(const struct change *change, size_t index)
{
    const ProtobufCFieldDescriptor *field = change->field;
    struct field_values values = rl_field_values(change->message, field);
    if (index >= values.count)
        return rl_fail(error_of(change->edit), RELIVE_INVALID,
                       "%.200s.%.200s has %zu elements, and so none at index %zu",
                       change->message->descriptor->name, field->name, values.count, index);
    if (values.count == 1)
        return clear(change);
    void *gap = rl_field_value(field, values, index);
    rl_proto_free_value(field, gap, change->edit->allocator);
    memmove(gap, rl_field_value(field, values, index + 1),
            (values.count - index - 1) * rl_field_size(field));
    *rl_field_count(change->message, field) = values.count - 1;
    return RELIVE_OK;
}

relive_status relive_remove(relive_edit *edit, ProtobufCMessage *message, const char *field,
                            size_t index)
{
    struct change change = {edit, __func__, message, field, NULL};
    relive_status status = find_shaped(&change, true);
    return finish(&change, status == RELIVE_OK ? remove_element(&change, index) : status);
}

relive_status relive_clear(relive_edit *edit, ProtobufCMessage *message, const char *field)
{
    struct change change = {edit, __func__, message, field, NULL};
    relive_status status = find_field(&change);
    return finish(&change, status == RELIVE_OK ? clear(&change) : status);
}

static relive_status save(relive_edit *edit, const ProtobufCMessage *given, relive_error *error)
{
    if (!edit || !edit->saved || edit->has_saved)
        return rl_fail(error, RELIVE_MISUSE, "call it only from a kind's save, and only once");
    struct payload payload;
    relive_status status =
        rl_payload_check(&payload, given, RELIVE_MAX_SNAPSHOT_BYTES, edit->allocator, error);
    if (status != RELIVE_OK)
        return status;
    uint8_t *room = rl_buffer_extend(edit->saved, rl_payload_stored_size(&payload));
    if (!room)
        return rl_no_memory(error);
    rl_payload_store(&payload, room);
    edit->saved_descriptor = payload.descriptor;
    edit->has_saved = true;
    return RELIVE_OK;
}

relive_status relive_save_as(relive_edit *edit, const ProtobufCMessage *payload)
{
    return remember(edit, save(edit, payload, error_of(edit)), __func__);
}

const void *relive_edit_data(const relive_edit *edit)
{
    return edit ? edit->data : NULL;
}

const char *relive_edit_actor(const relive_edit *edit)
{
    return edit ? edit->actor : NULL;
}

relive_status relive_edit_fail(relive_edit *edit, const char *format, ...)
{
    if (!edit || edit->status != RELIVE_OK)
        return RELIVE_FAILED;
    if (format) {
        va_list arguments;
        va_start(arguments, format);
        rl_error_set_list(edit->error, RELIVE_FAILED, format, arguments);
        va_end(arguments);
    } else {
        rl_error_set(edit->error, RELIVE_FAILED, "it gave no reason");
    }
    return edit->status = RELIVE_FAILED;
}

relive_status rl_edit_finish(relive_edit *edit, relive_status returned, const char *callback)
{
    if (edit->status == RELIVE_OK && returned != RELIVE_OK)
        return rl_fail(edit->error, returned,
                       "%s returned '%s' and gave no reason; relive_edit_fail gives one", callback,
                       relive_status_name(returned));
    return edit->status;
}
