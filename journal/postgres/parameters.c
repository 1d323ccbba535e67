/* Values in PostgreSQL's binary form: parameters going in, and columns coming out. */
#include "journal/postgres/connection.h"

enum {
    NULL_SIZE = -1
};

void rl_pg_parameters_free(struct pg_parameters *parameters)
{
    rl_buffer_free(&parameters->bytes);
    parameters->count = 0;
}

/* Makes a parameter of the bytes from `offset` on. A size past an int is refused on use. */
static void finish(struct pg_parameters *parameters, size_t offset, bool is_null)
{
    if (parameters->count == PG_MAX_PARAMETERS) {
        parameters->bytes.failed = true;
        return;
    }
    parameters->offsets[parameters->count] = offset;
    parameters->sizes[parameters->count++] =
        is_null ? NULL_SIZE : (int)(parameters->bytes.size - offset);
}

void rl_pg_bind_null(struct pg_parameters *parameters)
{
    finish(parameters, 0, true);
}

void rl_pg_bind_bytes(struct pg_parameters *parameters, struct slice value)
{
    size_t offset = parameters->bytes.size;
    rl_buffer_append(&parameters->bytes, value.data, value.size);
    finish(parameters, offset, false);
}

void rl_pg_bind_bool(struct pg_parameters *parameters, bool value)
{
    uint8_t byte = value;
    rl_pg_bind_bytes(parameters, rl_slice(&byte, 1));
}

void rl_pg_bind_bigint(struct pg_parameters *parameters, int64_t value)
{
    uint8_t bytes[sizeof value];
    rl_put_u64(bytes, (uint64_t)value);
    rl_pg_bind_bytes(parameters, rl_slice(bytes, sizeof bytes));
}

void rl_pg_array_add_null(struct pg_array *array)
{
    rl_buffer_append_u32(&array->elements, (uint32_t)NULL_SIZE);
    array->has_nulls = true;
    array->count++;
}

void rl_pg_array_add_bigint(struct pg_array *array, int64_t value)
{
    rl_buffer_append_u32(&array->elements, sizeof value);
    rl_buffer_append_u64(&array->elements, (uint64_t)value);
    array->count++;
}

void rl_pg_array_add_bytes(struct pg_array *array, struct slice value)
{
    rl_buffer_append_u32(&array->elements, (uint32_t)value.size);
    rl_buffer_append(&array->elements, value.data, value.size);
    array->count++;
}

void rl_pg_bind_array(struct pg_parameters *parameters, struct pg_array *array)
{
    struct buffer *bytes = &parameters->bytes;
    size_t offset = bytes->size;
    rl_buffer_append_u32(bytes, array->count ? 1 : 0); /* dimensions */
    rl_buffer_append_u32(bytes, array->has_nulls);
    rl_buffer_append_u32(bytes, array->type);
    if (array->count) {
        rl_buffer_append_u32(bytes, array->count);
        rl_buffer_append_u32(bytes, 1); /* the first index */
        rl_buffer_append(bytes, array->elements.data, array->elements.size);
    }
    bytes->failed |= array->elements.failed;
    finish(parameters, offset, false);
    rl_buffer_free(&array->elements);
    *array = rl_pg_array(array->elements.allocator, array->type);
}

struct slice rl_pg_bytes(const PGresult *rows, int row, int column)
{
    return rl_slice(PQgetvalue(rows, row, column), (size_t)PQgetlength(rows, row, column));
}

int64_t rl_pg_integer(const PGresult *rows, int row, int column)
{
    struct slice bytes = rl_pg_bytes(rows, row, column);
    uint64_t value = bytes.size && bytes.data[0] >= 0x80 ? UINT64_MAX : 0;
    for (size_t i = 0; i < bytes.size; i++)
        value = value << 8 | bytes.data[i];
    return (int64_t)value;
}
