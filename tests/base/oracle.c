/* Comparing our protobuf codec with protobuf-c. */
#include "tests/base/oracle.h"

#include "base/field.h"

#include <relive/limits.h>
#include <stdlib.h>

/* Of exactly this size, so that the sanitizer sees any step past its end. */
static uint8_t *allocate_exactly(size_t size)
{
    uint8_t *memory = malloc(size ? size : 1);
    if (!memory)
        abort();
    return memory;
}

const char *packing_differs(const ProtobufCMessage *message, struct arena *arena)
{
    size_t size = protobuf_c_message_get_packed_size(message), measured = 0;
    if (rl_proto_measure(message, size, &measured, NULL) != RELIVE_OK || measured != size)
        return "the size";
    if (size && rl_proto_measure(message, size - 1, &measured, NULL) != RELIVE_INVALID)
        return "the limit on the size";
    uint8_t *theirs = rl_arena_allocate(arena, size), *ours = allocate_exactly(size);
    bool is_same = theirs && protobuf_c_message_pack(message, theirs) == size &&
                   rl_proto_pack(message, ours) == ours + size && memcmp(ours, theirs, size) == 0;
    free(ours);
    return is_same ? NULL : "the packed bytes";
}

static const char *message_differs(const ProtobufCMessage *ours, const ProtobufCMessage *theirs);

static const char *value_differs(const ProtobufCFieldDescriptor *field, const void *ours,
                                 const void *theirs)
{
    if (rl_field_is_scalar(field))
        return memcmp(ours, theirs, rl_field_size(field)) == 0 ? NULL : field->name;
    if (field->type == PROTOBUF_C_TYPE_BYTES) {
        const ProtobufCBinaryData *a = ours, *b = theirs;
        bool is_same = !a->data == !b->data && a->len == b->len &&
                       (!a->data || !b->data || memcmp(a->data, b->data, a->len) == 0);
        return is_same ? NULL : field->name;
    }
    const void *a = *(const void *const *)ours, *b = *(const void *const *)theirs;
    if (!a || !b || a == field->default_value || b == field->default_value)
        return a == b ? NULL : field->name;
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        return message_differs(a, b);
    return strcmp(a, b) == 0 ? NULL : field->name;
}

static const char *field_differs(const ProtobufCFieldDescriptor *field,
                                 const ProtobufCMessage *ours, const ProtobufCMessage *theirs)
{
    struct field_values a = rl_field_values(ours, field), b = rl_field_values(theirs, field);
    if (a.count != b.count || !a.first != !b.first)
        return field->name;
    if (field->quantifier_offset &&
        memcmp((const char *)ours + field->quantifier_offset,
               (const char *)theirs + field->quantifier_offset, sizeof(uint32_t)) != 0)
        return field->name;
    const char *difference = NULL;
    for (size_t i = 0; a.first && b.first && i < a.count && !difference; i++)
        difference = value_differs(field, rl_field_value(field, a, i), rl_field_value(field, b, i));
    return difference;
}

static const char *message_differs(const ProtobufCMessage *ours, const ProtobufCMessage *theirs)
{
    if (ours->descriptor != theirs->descriptor)
        return "the descriptor";
    if (ours->n_unknown_fields != theirs->n_unknown_fields)
        return "the number of unknown fields";
    for (unsigned i = 0; i < ours->n_unknown_fields; i++) {
        const ProtobufCMessageUnknownField *a = &ours->unknown_fields[i];
        const ProtobufCMessageUnknownField *b = &theirs->unknown_fields[i];
        if (a->tag != b->tag || a->wire_type != b->wire_type ||
            !rl_slice_equal(rl_slice(a->data, a->len), rl_slice(b->data, b->len)))
            return "an unknown field";
    }
    const char *difference = NULL;
    for (unsigned i = 0; i < ours->descriptor->n_fields && !difference; i++)
        difference = field_differs(&ours->descriptor->fields[i], ours, theirs);
    return difference;
}

const char *decoding_differs(const ProtobufCMessageDescriptor *type, struct slice wire,
                             struct arena *arena, bool *is_accepted)
{
    ProtobufCAllocator table = rl_arena_for_protobuf(arena);
    ProtobufCMessage *ours = NULL, *theirs = NULL;
    relive_status expected = rl_proto_unpack(type, wire, &table, &theirs, NULL);
    /* Freed at once, since a decoded message may not point into its bytes. */
    uint8_t *copy = allocate_exactly(wire.size);
    rl_put_slice(copy, wire);
    relive_status status = rl_proto_decode(type, rl_slice(copy, wire.size), arena, &ours, NULL);
    free(copy);
    *is_accepted = expected == RELIVE_OK;
    if (status != expected)
        return "whether it is accepted";
    if (status != RELIVE_OK)
        return NULL;
    const char *difference = message_differs(ours, theirs);
    return difference ? difference : packing_differs(ours, arena);
}
