/* Putting a type's schema in the log when it differs from the newest one there. */
#include "journal/writer_state.h"

#include "base/error.h"
#include "base/schema.h"

/* One descriptor. It stays in its bucket until the writer stops, so finding it takes no lock. */
struct noted_type {
    struct noted_type *next;
    const ProtobufCMessageDescriptor *descriptor;
    /* The failure count under which its schema is its name's newest, in the log or on the way
     * there; or NEVER_LOADED. Written under the types' lock. */
    _Atomic uint64_t failures;
    struct slice name; /* both point into `bytes` */
    struct slice section;
    uint8_t bytes[];
};

static _Atomic(struct noted_type *) *bucket_of(struct writer *writer,
                                               const ProtobufCMessageDescriptor *descriptor)
{
    return &writer->types[(uintptr_t)descriptor / sizeof *descriptor % NOTED_TYPE_BUCKETS];
}

static struct noted_type *find(struct writer *writer, const ProtobufCMessageDescriptor *descriptor)
{
    struct noted_type *type = atomic_load(bucket_of(writer, descriptor));
    while (type && type->descriptor != descriptor)
        type = type->next;
    return type;
}

static struct noted_type *create(const struct allocator *allocator,
                                 const ProtobufCMessageDescriptor *descriptor, struct slice schema)
{
    struct slice name = rl_slice_of(descriptor->name);
    size_t section_size = rl_section_size(schema.size);
    struct noted_type *type = rl_allocate(allocator, sizeof *type + name.size + section_size);
    if (!type)
        return NULL;
    uint8_t *section = rl_put_slice(type->bytes, name);
    rl_put_slice(rl_section_put_header(section, SECTION_SCHEMA, schema.size), schema);
    type->descriptor = descriptor;
    atomic_init(&type->failures, NEVER_LOADED);
    type->name = rl_slice(type->bytes, name.size);
    type->section = rl_slice(section, section_size);
    return type;
}

static relive_status add(struct writer *writer, const ProtobufCMessageDescriptor *descriptor,
                         struct noted_type **added, relive_error *error)
{
    struct buffer schema = rl_buffer(writer->host->allocator);
    relive_status status = rl_schema_encode(descriptor, &schema, error);
    if (status == RELIVE_OK) {
        pthread_mutex_lock(&writer->types_lock);
        struct noted_type *type = find(writer, descriptor);
        if (!type && (type = create(schema.allocator, descriptor, rl_buffer_slice(&schema)))) {
            type->next = atomic_load(bucket_of(writer, descriptor));
            atomic_store(bucket_of(writer, descriptor), type);
        }
        pthread_mutex_unlock(&writer->types_lock);
        *added = type;
        status = type ? RELIVE_OK : rl_no_memory(error);
    }
    rl_buffer_free(&schema);
    return status;
}

static relive_status is_stored(struct writer *writer, const struct noted_type *type, bool *stored,
                               relive_error *error)
{
    struct record_list list = rl_record_list(writer->host->allocator);
    struct subject subject = {.kind = SUBJECT_SCHEMA, .name = type->name};
    relive_error cause;
    relive_status status =
        writer->backend->table->find_last(writer->backend, &subject, &list, &cause);
    *stored = status == RELIVE_OK && list.count &&
              rl_slice_equal(rl_record_list_get(&list, 0).sections, type->section);
    rl_record_list_free(&list);
    /* A schema that cannot be read is written again. */
    if (status == RELIVE_OK || status == RELIVE_DAMAGED)
        return RELIVE_OK;
    return rl_fail(error, status, "%s", cause.message);
}

/* A descriptor of the same name that is noted under this count, or NULL. Several
 * versions of one type can be in a process, and the log must say which came last. */
static struct noted_type *find_namesake(struct writer *writer, const struct noted_type *type,
                                        uint64_t failures)
{
    for (size_t i = 0; i < NOTED_TYPE_BUCKETS; i++)
        for (struct noted_type *other = atomic_load(&writer->types[i]); other; other = other->next)
            if (atomic_load(&other->failures) == failures &&
                rl_slice_equal(other->name, type->name))
                return other;
    return NULL;
}

/* With the types' lock held. The record wakes nobody: it goes with the turn that needs it. */
static bool make_newest(struct writer *writer, struct noted_type *type, bool stored,
                        uint64_t failures)
{
    /* A namesake's schema may be on its way to the log, so it counts over what was read there. */
    struct noted_type *namesake = find_namesake(writer, type, failures);
    bool is_newest = namesake ? rl_slice_equal(namesake->section, type->section) : stored;
    struct record record = {
        .flags = RECORD_SYSTEM | RECORD_END, .name = type->name, .sections = type->section};

    pthread_mutex_lock(&writer->lock);
    bool is_current = failures == rl_writer_failures(writer);
    bool written = !is_current || is_newest || rl_batch_add_record(writer->open, &record);
    pthread_mutex_unlock(&writer->lock);
    if (!is_current || !written)
        return written;

    for (; namesake && !is_newest; namesake = find_namesake(writer, type, failures))
        atomic_store(&namesake->failures, NEVER_LOADED);
    atomic_store(&type->failures, failures);
    return true;
}

static relive_status note(struct writer *writer, struct noted_type *type, uint64_t failures,
                          relive_error *error)
{
    pthread_mutex_lock(&writer->lock);
    bool is_current = failures == rl_writer_failures(writer);
    relive_status status = is_current ? rl_writer_check_open(writer, error) : RELIVE_OK;
    pthread_mutex_unlock(&writer->lock);
    /* Under an older count no turn will be stored, so none needs the schema. */
    if (!is_current || status != RELIVE_OK)
        return status;

    bool stored;
    status = is_stored(writer, type, &stored, error);
    if (status != RELIVE_OK)
        return status;
    pthread_mutex_lock(&writer->types_lock);
    bool noted = make_newest(writer, type, stored, failures);
    pthread_mutex_unlock(&writer->types_lock);
    return noted ? RELIVE_OK : rl_no_memory(error);
}

relive_status rl_writer_note_type(struct writer *writer,
                                  const ProtobufCMessageDescriptor *descriptor, uint64_t failures,
                                  relive_error *error)
{
    if (!descriptor)
        return RELIVE_OK;
    struct noted_type *type = find(writer, descriptor);
    if (type && atomic_load(&type->failures) == failures)
        return RELIVE_OK;
    relive_status status = type ? RELIVE_OK : add(writer, descriptor, &type, error);
    if (status == RELIVE_OK)
        status = note(writer, type, failures, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "storing the schema of " QUOTED,
                          descriptor->name ? descriptor->name : "");
    return RELIVE_OK;
}

void rl_noted_types_free(struct writer *writer)
{
    for (size_t i = 0; i < NOTED_TYPE_BUCKETS; i++) {
        for (struct noted_type *type = atomic_load(&writer->types[i]), *next; type; type = next) {
            next = type->next;
            rl_release(writer->host->allocator, type);
        }
    }
}
