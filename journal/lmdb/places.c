/* A bounded cache from a block's last position to its place in the map. */
#include "journal/lmdb/places.h"

#include "journal/lmdb/generation.h"

enum {
    POSITIONS_A_SLOT = 8,
    FEWEST_BITS = 6,
    MOST_BITS = 18, /* 4 MB, for about a gigabyte of log */
};

struct block_place {
    uint64_t last; /* 0 in a free slot */
    const uint8_t *bytes;
};

void rl_places_init(struct places *places, const struct allocator *allocator)
{
    *places = (struct places){.allocator = allocator};
    pthread_mutex_init(&places->mutex, NULL);
}

void rl_places_free(struct places *places)
{
    rl_release(places->allocator, places->slots);
    pthread_mutex_destroy(&places->mutex);
}

/* Starts afresh if the map has moved or the log has outgrown the slots. False if there are none. */
static bool make_ready(struct generation *generation)
{
    struct places *places = &generation->places;
    uint64_t wanted = (generation->queue.released_to - generation->sealed_to) / POSITIONS_A_SLOT;
    unsigned bits = places->bits;
    while (bits < MOST_BITS && wanted >> bits)
        bits++;
    if (bits < FEWEST_BITS)
        return false;
    if (!places->slots || bits != places->bits || places->remaps != generation->database.remaps) {
        rl_release(places->allocator, places->slots);
        places->slots =
            rl_allocate_zeroed(places->allocator, (size_t)1 << bits, sizeof *places->slots);
        places->bits = bits;
        places->remaps = generation->database.remaps;
    }
    return places->slots != NULL;
}

static struct block_place *slot_of(const struct places *places, uint64_t last)
{
    return &places->slots[last * UINT64_C(0x9e3779b97f4a7c15) >> (64 - places->bits)];
}

static bool is_in_log(const struct generation *generation, const struct entry *entry)
{
    return !entry->chunk && entry->position > generation->sealed_to &&
           entry->position <= generation->queue.released_to;
}

/* Sets only where each starts. */
static void recall(struct generation *generation, const struct entry *entries, size_t count,
                   struct slice *blocks)
{
    struct places *places = &generation->places;
    pthread_mutex_lock(&places->mutex);
    bool is_ready = make_ready(generation);
    for (size_t i = 0; is_ready && i < count; i++) {
        const struct block_place *slot = slot_of(places, entries[i].position);
        if (is_in_log(generation, &entries[i]) && slot->last == entries[i].position) {
            blocks[i].data = slot->bytes;
            __builtin_prefetch(slot->bytes);
        }
    }
    pthread_mutex_unlock(&places->mutex);
}

static struct slice search(struct view *view, uint64_t last)
{
    uint8_t key[sizeof(uint64_t)];
    struct item item;
    rl_put_u64(key, last);
    (void)rl_view_get(view, TABLE_LOG, rl_slice(key, sizeof key), &item, NULL);
    /* A value that follows its key lies in a leaf, and moves with it. */
    if (item.key.size && item.value.data != item.key.data + item.key.size &&
        item.value.size >= BLOCK_HEADER_BYTES && item.value.size <= PAGE_VALUE_BYTES) {
        struct places *places = &view->generation->places;
        __builtin_prefetch(item.value.data);
        pthread_mutex_lock(&places->mutex);
        if (make_ready(view->generation))
            *slot_of(places, last) = (struct block_place){last, item.value.data};
        pthread_mutex_unlock(&places->mutex);
    }
    return item.value;
}

bool rl_places_find(struct view *view, const struct entry *entries, size_t count,
                    struct slice *blocks)
{
    struct generation *generation = view->generation;
    bool has_any = false;
    for (size_t i = 0; i < count; i++) {
        blocks[i] = rl_slice(NULL, 0);
        has_any |= is_in_log(generation, &entries[i]);
    }
    if (!has_any || view->spoiled)
        return true;
    /* The transaction keeps the pages from being used again while they are read. */
    if (view->transaction ||
        rl_database_begin_read(&generation->database, false, &view->transaction, NULL) == RELIVE_OK)
        recall(generation, entries, count, blocks);
    for (size_t i = 0; i < count; i++) {
        if (blocks[i].data) {
            size_t size = rl_block_claimed_size(blocks[i].data, generation->store_id);
            blocks[i].size = size <= PAGE_VALUE_BYTES ? size : 0;
        } else if (!view->spoiled && is_in_log(generation, &entries[i])) {
            blocks[i] = search(view, entries[i].position);
        }
    }
    return !view->spoiled;
}
