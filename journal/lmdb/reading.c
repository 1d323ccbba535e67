/* Reading through the index: one subject's records, and the totals. */
#include "journal/lmdb/store.h"

#include "base/error.h"
#include "journal/record_parse.h"

#include <inttypes.h>

enum {
    ENTRIES_AT_ONCE = 256,
    BLOCKS_AHEAD = 32,
    LINE_BYTES = 64,
    ENOUGH_BYTES = 256 << 10,
    FAR_BEHIND_EVENTS = 128, /* from here on, searching is cheaper than reading on */
};

struct search {
    struct view view;
    const struct subject *subject;
    uint64_t key;
    struct slice located; /* the block to be visited next, if it is known where that lies */
    struct slice coming;  /* and the one after it */
    bool looks_ahead;
    bool has_looked_too_far; /* a bad page ahead has spoiled the view for what comes before it */
};

/* The subject's records that one index entry leads to. None if another subject has the same key. */
struct matches {
    uint64_t first_position; /* 0 if there is none */
    uint64_t first_seq_before;
    struct slice last;
    uint64_t last_seq;
    uint64_t last_position;
    int64_t last_recorded;
};

static relive_status begin(struct store *store, const struct subject *subject,
                           struct search *search, relive_error *error)
{
    relive_status status = rl_store_enter(store, &search->view, error);
    search->subject = subject;
    search->looks_ahead = search->has_looked_too_far = false;
    search->located = search->coming = rl_slice(NULL, 0);
    search->key = status == RELIVE_OK ? rl_index_key(search->view.generation, subject) : 0;
    return status;
}

static relive_status open_entry(struct view *view, const struct entry *entry, struct slice located,
                                struct records *records, relive_error *error)
{
    if (entry->chunk) {
        uint64_t last;
        relive_status status = rl_range_find(view, entry->position, &last, error);
        return status == RELIVE_OK
                   ? rl_range_read_chunk(view, last, entry->chunk - 1, records, error)
                   : status;
    }
    struct piece piece;
    if (rl_block_read(located, view->generation->store_id, &piece.block) &&
        piece.block.codec == BLOCK_RECORDS && piece.block.last == entry->position) {
        *records = rl_block_records(&piece.block);
        return RELIVE_OK;
    }
    relive_status status = rl_view_piece(view, entry->position - 1, &piece, error);
    if (status != RELIVE_OK)
        return status;
    if (piece.kind != PIECE_BLOCK || piece.last != entry->position)
        return rl_fail_damaged(rl_view_block_start(view, entry->position), entry->position, error);
    *records = rl_block_records(&piece.block);
    return RELIVE_OK;
}

/* As bytes that are read once, so that they do not push LMDB's own pages out of the cache. */
static void prefetch(struct slice block)
{
    for (size_t at = 0; at < block.size && at < PAGE_VALUE_BYTES; at += LINE_BYTES)
        __builtin_prefetch(block.data + at, 0, 0);
}

/* Names mostly start alike, so their ends tell them apart. */
static unsigned ending_of(struct slice name)
{
    return name.size < 2 ? 0 : (unsigned)name.data[name.size - 2] << 8 | name.data[name.size - 1];
}

/* Moves past records of a block that surely have another name and come before `end`. */
static void pass_others(struct records *records, struct slice name, uint64_t end)
{
    struct slice rest = rl_slice(records->reader.at, records->reader.left);
    uint64_t position = records->position;
    unsigned ending = ending_of(name);
    for (struct record record; rl_record_parse(rest, &record);) {
        uint64_t next = position + rl_record_positions(&record);
        if (next >= end || (ending_of(record.name) == ending && record.name.size == name.size))
            break;
        position = next;
        rest = rl_slice(rest.data + record.bytes.size, rest.size - record.bytes.size);
    }
    records->reader = rl_reader(rest);
    records->position = position;
}

/* Takes the matching records past `after` and up to `end`, the position of one of them. RELIVE_END
 * if no record has that position. */
FLATTENED OUT_OF_LINE static relive_status
take_matches(struct records records, const struct subject *wanted, uint64_t after, uint64_t end,
             struct record_list *list, struct matches *matches)
{
    const struct subject subject = *wanted;
    struct matches found = {0};
    bool reached = false;
    for (struct record record; !reached && rl_records_next(&records, &record);) {
        reached = records.position == end;
        if (records.position <= after || records.position > end ||
            !rl_record_matches(&record, &subject)) {
            if (!records.has_deltas)
                pass_others(&records, subject.name, end);
            continue;
        }
        if (list && !rl_record_list_add(list, record.bytes, records.position, records.recorded))
            return RELIVE_NO_MEMORY;
        if (!found.first_position) {
            found.first_position = records.position;
            found.first_seq_before = record.seq_before;
        }
        found.last = record.bytes;
        found.last_seq = record.seq_before + record.event_count;
        found.last_position = records.position;
        found.last_recorded = records.recorded;
    }
    *matches = found;
    return reached ? RELIVE_OK : RELIVE_END;
}

/* Looks at the records past `after`, and adds them to the list unless that is NULL. */
static relive_status visit(struct search *search, const struct entry *entry, uint64_t after,
                           struct record_list *list, struct matches *matches, relive_error *error)
{
    struct records records;
    *matches = (struct matches){0};
    struct slice located = search->located, coming = search->coming;
    search->located = search->coming = rl_slice(NULL, 0);
    relive_status status = open_entry(&search->view, entry, located, &records, error);
    if (status != RELIVE_OK)
        return status;
    prefetch(coming);
    size_t count_before = list ? list->count : 0;
    status = take_matches(records, search->subject, after, entry->position, list, matches);
    if (status == RELIVE_NO_MEMORY)
        return rl_no_memory(error);
    bool reached = status == RELIVE_OK;
    /* A chunk's entry names its subject's last record there. Another subject's entry could lead to
     * the chunk out of turn. */
    if (!reached || (entry->chunk && matches->last_position != entry->position)) {
        *matches = (struct matches){0};
        if (list)
            list->count = count_before;
    }
    /* Whoever's entry it is, it names a record. Intact bytes without that one are the wrong bytes,
     * which a damaged key in LMDB can lead to. */
    return reached ? RELIVE_OK : rl_fail_damaged(entry->position, entry->position, error);
}

/* Fails if records past `after` may be hidden where the index could not look. Widens the hole to
 * take in a damaged ring. */
static relive_status check_hole(const struct generation *generation, struct hole *hole,
                                uint64_t after, relive_error *error)
{
    if (generation->ring_damaged && after <= generation->head.position) {
        hole->last = generation->head.position + 1;
        hole->first = hole->first > after ? hole->first : hole->last;
        return rl_fail(error, RELIVE_DAMAGED, "%s", generation->ring_damage.message);
    }
    if (hole->last <= after)
        return RELIVE_OK;
    return rl_fail(error, RELIVE_DAMAGED,
                   "the log is damaged within positions %" PRIu64 " to %" PRIu64
                   ", which no index covers, so they may hold anyone's newest events; restore a "
                   "backup",
                   hole->first, hole->last);
}

relive_status rl_store_find_last(struct backend *backend, const struct subject *subject,
                                 struct record_list *list, relive_error *error)
{
    struct search search;
    relive_status status = begin(rl_store_of(backend), subject, &search, error);
    if (status != RELIVE_OK)
        return status;
    struct entry entry = {.position = UINT64_MAX};
    struct matches matches = {0};
    struct hole hole = {0};
    while (status == RELIVE_OK && entry.position && !matches.last_position) {
        status =
            rl_index_find_before(&search.view, search.key, entry.position, &entry, &hole, error);
        if (status == RELIVE_OK && entry.position)
            status = visit(&search, &entry, 0, NULL, &matches, error);
    }
    /* A hole may hide a deletion too, but that changes no state: its events are only seen again. */
    if (status == RELIVE_OK && subject->kind != SUBJECT_DELETION)
        status = check_hole(search.view.generation, &hole, matches.last_position, error);
    if (status == RELIVE_OK && matches.last_position &&
        !rl_record_list_add(list, matches.last, matches.last_position, matches.last_recorded))
        status = rl_no_memory(error);
    /* Whoever asks where a history ends mostly reads it next. */
    if (subject->kind == SUBJECT_HISTORY)
        rl_range_keep_chunk(&search.view);
    rl_store_leave(rl_store_of(backend), &search.view);
    return status;
}

/* The position of the first healthy record past `after`, if no event from `from_seq` on can come
 * before that record; else 0. */
static uint64_t next_if_early(struct search *search, uint64_t after, uint64_t from_seq)
{
    for (struct entry entry = {.position = after};;) {
        size_t count = 1;
        struct matches matches;
        (void)rl_index_find_after(&search->view, search->key, entry.position, &entry, &count, NULL);
        if (!count)
            return 0;
        if (visit(search, &entry, after, NULL, &matches, NULL) == RELIVE_OK &&
            matches.first_position)
            return matches.first_seq_before < from_seq ? matches.first_position : 0;
    }
}

/* The latest position from which a history still has all its events from `from_seq` on. */
static uint64_t skip_ahead(struct search *search, uint64_t after, uint64_t from_seq)
{
    uint64_t low = after;
    uint64_t high = atomic_load(&search->view.generation->queue.committed);
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        uint64_t position = next_if_early(search, middle, from_seq);
        if (position) {
            after = position - 1;
            low = position;
        } else {
            high = middle;
        }
    }
    return after;
}

static void pass_damage(struct scan *scan, uint64_t first, uint64_t last)
{
    scan->first_damaged = first > scan->after ? first : scan->after + 1;
    scan->last_damaged = scan->after = last > scan->first_damaged ? last : scan->first_damaged;
}

/* Sets `paused` if the scan should be handed back before the entries run out. */
static relive_status read_entries(struct search *search, const struct entry *entries, size_t count,
                                  uint64_t from_seq, struct scan *scan, struct record_list *list,
                                  bool *paused, relive_error *error)
{
    size_t enough = list->bytes.size + ENOUGH_BYTES;
    struct slice blocks[BLOCKS_AHEAD] = {0};
    for (size_t i = 0; i < count && !*paused; i++) {
        const struct entry *entry = &entries[i];
        struct matches matches;
        size_t at = i % BLOCKS_AHEAD, left = count - i;
        if (at == 0 && search->looks_ahead &&
            !rl_places_find(&search->view, entry, left < BLOCKS_AHEAD ? left : BLOCKS_AHEAD,
                            blocks)) {
            *paused = search->has_looked_too_far = true;
            break;
        }
        search->located = blocks[at];
        if (left > 1 && at + 1 < BLOCKS_AHEAD)
            search->coming = blocks[at + 1];
        relive_status status = visit(search, entry, scan->after, list, &matches, error);
        if (status == RELIVE_DAMAGED) {
            if (from_seq > 1 && next_if_early(search, entry->position, from_seq))
                continue;
            pass_damage(scan,
                        entry->chunk ? 0 : rl_view_block_start(&search->view, entry->position),
                        entry->position);
        }
        if (status != RELIVE_OK)
            return status;
        if (!matches.last_position)
            continue;
        scan->after = matches.last_position;
        uint64_t reached = matches.last_seq;
        bool far_behind = from_seq > reached && from_seq - reached > FAR_BEHIND_EVENTS;
        if (far_behind)
            scan->after = skip_ahead(search, scan->after, from_seq);
        *paused = list->bytes.size >= enough || scan->after > matches.last_position;
    }
    return RELIVE_OK;
}

static relive_status read_subject(struct search *search, uint64_t from_seq, struct scan *scan,
                                  struct record_list *list, relive_error *error)
{
    struct entry entries[ENTRIES_AT_ONCE];
    size_t count = ENTRIES_AT_ONCE;
    scan->more = true;
    /* Entries that lead to nothing do not move the scan, so this goes on until some do. */
    for (uint64_t start = scan->after, seen = start; count == ENTRIES_AT_ONCE;) {
        bool paused = false;
        relive_status found =
            rl_index_find_after(&search->view, search->key, seen, entries, &count, error);
        if (found == RELIVE_DAMAGED && !count) {
            pass_damage(scan, 0, atomic_load(&search->view.generation->queue.committed));
            scan->more = false;
        }
        if (found != RELIVE_OK && !count)
            return found;
        relive_status status =
            read_entries(search, entries, count, from_seq, scan, list, &paused, error);
        if (status != RELIVE_OK || paused)
            return status;
        seen = count ? entries[count - 1].position : seen;
        /* The failure comes again, once what lies before it has been read. */
        if (found != RELIVE_OK)
            count = ENTRIES_AT_ONCE;
        if (count == ENTRIES_AT_ONCE && scan->after > start)
            return RELIVE_OK;
    }
    scan->more = false;
    struct coverage covered;
    relive_status status = rl_index_coverage(&search->view, &covered, error);
    if (status != RELIVE_OK)
        return status;
    status = check_hole(search->view.generation, &covered.hole, scan->after, error);
    if (status != RELIVE_OK)
        pass_damage(scan, covered.hole.first, covered.hole.last);
    return status;
}

relive_status rl_store_read_subject(struct backend *backend, const struct subject *subject,
                                    uint64_t from_seq, struct scan *scan, struct record_list *list,
                                    relive_error *error)
{
    /* A second round goes block by block, and so meets a bad page in its turn. */
    for (bool looks_ahead = true;; looks_ahead = false) {
        struct search search;
        relive_status status = begin(rl_store_of(backend), subject, &search, error);
        if (status != RELIVE_OK) {
            scan->more = false;
            return status;
        }
        search.looks_ahead = looks_ahead;
        status = read_subject(&search, subject->kind == SUBJECT_HISTORY ? from_seq : 0, scan, list,
                              error);
        rl_store_leave(rl_store_of(backend), &search.view);
        if (!search.has_looked_too_far)
            return status;
    }
}

relive_status rl_store_totals(struct backend *backend, struct totals *totals, relive_error *error)
{
    struct view view;
    *totals = (struct totals){0};
    relive_status status = rl_store_enter(rl_store_of(backend), &view, error);
    if (status != RELIVE_OK)
        return status;
    struct coverage covered;
    status = rl_index_coverage(&view, &covered, error);
    *totals = covered.totals;
    if (status == RELIVE_OK)
        status = check_hole(view.generation, &covered.hole, 0, error);
    rl_store_leave(rl_store_of(backend), &view);
    return status;
}
