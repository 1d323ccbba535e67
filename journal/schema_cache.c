/* Finding the schema that a type had at a position. */
#include "journal/schema_cache.h"

#include "base/hash.h"
#include "base/schema.h"
#include "journal/handle.h"
#include "journal/lookup.h"
#include "journal/loss.h"
#include "journal/walk.h"

#include <inttypes.h>
#include <relive/limits.h>

struct version {
    struct version *older;
    uint64_t position;
    const ProtobufCMessageDescriptor *descriptor; /* NULL if it cannot be read... */
    const char *damage;                           /* ...and then why */
    bool is_newer;                                /* which is no damage */
};

struct stored_type {
    struct slice name;
    struct version *newest;
    uint64_t known_to; /* the position up to which every version is listed */
};

struct catch_up {
    struct schema_cache *cache;
    struct stored_type *type;
};

void rl_schema_cache_init(struct schema_cache *cache, const struct allocator *allocator)
{
    pthread_mutex_init(&cache->lock, NULL);
    cache->types = rl_table(allocator);
    cache->arena = rl_arena(allocator);
}

void rl_schema_cache_free(struct schema_cache *cache)
{
    rl_table_free(&cache->types);
    rl_arena_free(&cache->arena);
    pthread_mutex_destroy(&cache->lock);
}

relive_status rl_record_schema(const struct record *record, struct arena *arena,
                               const ProtobufCMessageDescriptor **descriptor, relive_error *error)
{
    struct slice bytes;
    if (!rl_record_find_section(record, SECTION_SCHEMA, &bytes))
        return rl_fail(error, RELIVE_DAMAGED, "its record holds no schema");
    return rl_schema_decode(bytes, arena, descriptor, error);
}

static struct stored_type *find_or_add_type(struct schema_cache *cache, struct slice name)
{
    uint64_t hash = rl_hash(name, 0);
    struct table_search search = rl_table_search(&cache->types, hash);
    struct stored_type *type;
    while ((type = rl_table_match(&cache->types, &search)))
        if (rl_slice_equal(type->name, name))
            return type;
    const char *copy = rl_arena_copy_text(&cache->arena, name.data, name.size);
    type = rl_arena_allocate(&cache->arena, sizeof *type);
    if (!copy || !type)
        return NULL;
    *type = (struct stored_type){.name = rl_slice(copy, name.size)};
    return rl_table_insert(&cache->types, hash, type) ? type : NULL;
}

/* With the lock held. Takes a record, or else the damage that stands in its place. */
static bool add_version(struct arena *arena, struct stored_type *type, uint64_t position,
                        const struct record *record, const char *damage)
{
    struct version *version = rl_arena_allocate(arena, sizeof *version);
    if (!version)
        return false;
    *version = (struct version){.older = type->newest, .position = position};
    relive_error cause;
    if (record) {
        relive_status status = rl_record_schema(record, arena, &version->descriptor, &cause);
        if (status == RELIVE_NO_MEMORY)
            return false;
        version->is_newer = status == RELIVE_NEWER_FORMAT;
        damage = status == RELIVE_OK ? NULL : cause.message;
    }
    if (damage && !(version->damage = rl_arena_copy_text(arena, damage, strlen(damage))))
        return false;
    type->newest = version;
    return true;
}

static relive_status take_version(const struct catch_up *catch_up, uint64_t position,
                                  const struct record *record, const char *damage,
                                  relive_error *error)
{
    struct stored_type *type = catch_up->type;
    pthread_mutex_lock(&catch_up->cache->lock);
    /* Another thread may be catching up too. */
    bool taken = (type->newest && type->newest->position >= position) ||
                 add_version(&catch_up->cache->arena, type, position, record, damage);
    pthread_mutex_unlock(&catch_up->cache->lock);
    return taken ? RELIVE_OK : rl_no_memory(error);
}

static relive_status on_record(void *catch_up, const struct record *record, uint64_t position,
                               relive_error *error)
{
    return take_version(catch_up, position, record, NULL, error);
}

static relive_status on_damage(void *catch_up, const struct scan *scan, const char *cause,
                               relive_error *error)
{
    return take_version(catch_up, scan->first_damaged, NULL, cause, error);
}

/* Lists the versions past `known_to`. The end of the log is read first: what lies before it then
 * cannot be missed. */
static relive_status list_new_versions(relive_journal *journal, struct stored_type *type,
                                       uint64_t known_to, relive_error *error)
{
    struct totals totals;
    bool whole;
    relive_status status = rl_lookup_totals(journal->backend, &totals, &whole, error);
    if (status != RELIVE_OK)
        return status;
    struct subject subject = {.kind = SUBJECT_SCHEMA, .name = type->name};
    struct catch_up catch_up = {&journal->schemas, type};
    struct walk walk = {&subject, known_to, on_record, on_damage, &catch_up};
    status = rl_walk(journal->backend, journal->host.allocator, &walk, error);
    pthread_mutex_lock(&journal->schemas.lock);
    if (status == RELIVE_OK && type->known_to < totals.position)
        type->known_to = totals.position;
    pthread_mutex_unlock(&journal->schemas.lock);
    return status;
}

/* NULL if the type had no version yet. */
static relive_status find_version(relive_journal *journal, struct slice name, uint64_t position,
                                  const struct version **found, relive_error *error)
{
    struct schema_cache *cache = &journal->schemas;
    pthread_mutex_lock(&cache->lock);
    struct stored_type *type = find_or_add_type(cache, name);
    uint64_t known_to = type ? type->known_to : 0;
    const struct version *version = type ? type->newest : NULL;
    pthread_mutex_unlock(&cache->lock);
    if (!type)
        return rl_no_memory(error);
    if (position > known_to) {
        relive_status status = list_new_versions(journal, type, known_to, error);
        if (status != RELIVE_OK)
            return status;
        pthread_mutex_lock(&cache->lock);
        version = type->newest;
        pthread_mutex_unlock(&cache->lock);
    }
    /* A version never changes once it is listed. */
    while (version && version->position > position)
        version = version->older;
    *found = version;
    return RELIVE_OK;
}

relive_status relive_journal_schema(relive_journal *journal, const char *type, uint64_t position,
                                    const ProtobufCMessageDescriptor **descriptor,
                                    relive_error *error)
{
    if (!journal || !descriptor)
        return rl_null_argument(error, "a journal and a place for the descriptor");
    *descriptor = NULL;
    struct slice name;
    const struct version *version;
    relive_status status =
        rl_name_check(type, RELIVE_MAX_TYPE_BYTES, "the type's name", &name, error);
    if (status != RELIVE_OK)
        return status;
    status = find_version(journal, name, position, &version, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "the schema of " QUOTED, type);
    if (!version && position == UINT64_MAX)
        return rl_fail(error, RELIVE_NOT_FOUND, "the store has no schema for the type " QUOTED,
                       type);
    if (!version && rl_loss_was_salvaged(journal->backend, journal->host.allocator))
        return rl_fail(error, RELIVE_DAMAGED, "salvage lost the schema of " QUOTED, type);
    if (!version)
        return rl_fail(error, RELIVE_NOT_FOUND,
                       "the store has no schema for the type " QUOTED " at position %" PRIu64, type,
                       position);
    if (version->damage)
        return rl_fail(error, version->is_newer ? RELIVE_NEWER_FORMAT : RELIVE_DAMAGED,
                       "the schema of " QUOTED ": %s", type, version->damage);
    *descriptor = version->descriptor;
    return RELIVE_OK;
}
