/* The stored schemas that have been asked for, decoded once and kept while the journal is open. */
#ifndef RELIVE_JOURNAL_SCHEMA_CACHE_H
#define RELIVE_JOURNAL_SCHEMA_CACHE_H

#include "base/table.h"
#include "journal/record.h"

#include <pthread.h>

struct schema_cache {
    pthread_mutex_t lock; /* never held while the back end is read */
    struct table types;
    struct arena arena; /* holds the types, their versions and their descriptors */
};

void rl_schema_cache_init(struct schema_cache *cache, const struct allocator *allocator);
void rl_schema_cache_free(struct schema_cache *cache);

/* The descriptor in a schema's record. RELIVE_DAMAGED if it makes no sense. */
relive_status rl_record_schema(const struct record *record, struct arena *arena,
                               const ProtobufCMessageDescriptor **descriptor, relive_error *error);

#endif
