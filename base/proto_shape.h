/* The protobuf types that JSON spells in a way of their own: maps and the well-known types.
 *
 * A descriptor may come from a stored schema, so a name is never enough: the fields must be those
 * of the real type too, and may then be used without further checks. */
#ifndef RELIVE_BASE_PROTO_SHAPE_H
#define RELIVE_BASE_PROTO_SHAPE_H

#include "base/field.h"

enum proto_shape {
    SHAPE_PLAIN,
    SHAPE_TIMESTAMP,  /* seconds, nanos */
    SHAPE_DURATION,   /* seconds, nanos */
    SHAPE_FIELD_MASK, /* paths */
    SHAPE_WRAPPER,    /* spelt as its one field is: Int32Value and its like, Struct, ListValue */
    SHAPE_VALUE,      /* a oneof of the fields below */
};

/* Indexes of Value's fields. */
enum {
    VALUE_NULL,
    VALUE_NUMBER,
    VALUE_STRING,
    VALUE_BOOL,
    VALUE_STRUCT,
    VALUE_LIST,
};

/* Years 1 to 9999, and 10,000 years. */
#define LEAST_TIMESTAMP_SECONDS INT64_C(-62135596800)
#define GREATEST_TIMESTAMP_SECONDS INT64_C(253402300799)
#define GREATEST_DURATION_SECONDS INT64_C(315576000000)

enum proto_shape rl_proto_shape(const ProtobufCMessageDescriptor *type);
/* Whether it is of the enum NullValue. */
bool rl_field_is_null_value(const ProtobufCFieldDescriptor *field);
/* If so, its elements have two fields: the key, then the value. */
bool rl_field_is_map(const ProtobufCMessageDescriptor *parent,
                     const ProtobufCFieldDescriptor *field);

/* What follows, in `text`, the name turned to camel case; NULL if it does not start so. */
const char *rl_skip_camel_case(const char *text, const char *name, bool capital_first);

#endif
