/* What each actor has lost, or may have. A lost block may have held anyone's last events, so every
 * actor is suspect until a later event or the index clears it. */
#include "recovery/salvage/salvage.h"

#include "base/hash.h"

#include <inttypes.h>

struct survivor {
    relive_head head;
    uint64_t first_position; /* by which it is known to have had an event */
    uint64_t position;       /* up to which its history is known */
    uint64_t live_snapshot;  /* the numbers of its newest ones */
    uint64_t other_snapshot; /* which may have been deleted; later, only if it is needed */
    struct buffer holes;     /* of struct hole */
    struct buffer mark;      /* the holes of a mark from an earlier salvage */
    bool was_held;
    bool is_cut;
    size_t name_size;
    char name[];
};

struct hole {
    struct interval numbers;
    struct interval positions; /* between which they were */
};

static struct slice name_of(const struct survivor *actor)
{
    return rl_slice(actor->name, actor->name_size);
}

static struct survivor *find(struct salvage *salvage, struct slice name)
{
    uint64_t hash = rl_hash(name, 0);
    struct table_search search = rl_table_search(&salvage->actors, hash);
    struct survivor *actor;
    while ((actor = rl_table_match(&salvage->actors, &search)))
        if (rl_slice_equal(name_of(actor), name))
            return actor;
    actor = rl_allocate(salvage->allocator, sizeof *actor + name.size + 1);
    if (!actor)
        return NULL;
    *actor = (struct survivor){.holes = rl_buffer(salvage->allocator),
                               .mark = rl_buffer(salvage->allocator),
                               .name_size = name.size};
    *rl_put_slice((uint8_t *)actor->name, name) = 0;
    if (rl_table_insert(&salvage->actors, hash, actor))
        return actor;
    rl_release(salvage->allocator, actor);
    return NULL;
}

void rl_survivors_free(struct salvage *salvage)
{
    for (size_t i = 0; i < salvage->actors.capacity; i++) {
        struct survivor *actor = salvage->actors.slots[i].item;
        if (actor) {
            rl_buffer_free(&actor->holes);
            rl_buffer_free(&actor->mark);
        }
    }
    rl_table_free_items(&salvage->actors);
}

/* It is proved to have had `seq` events by this position. */
static void reach(struct survivor *actor, uint64_t seq, uint64_t position)
{
    if (seq && (!actor->first_position || position < actor->first_position))
        actor->first_position = position;
    if (seq <= actor->head.seq)
        return;
    struct hole hole = {{actor->head.seq + 1, seq}, {actor->position + 1, position}};
    rl_buffer_append(&actor->holes, &hole, sizeof hole);
    actor->head.seq = seq;
}

static void cut_turn(struct salvage *salvage)
{
    struct survivor *actor = salvage->unfinished;
    if (actor) {
        actor->is_cut = true;
        rl_intervals_add(&salvage->cuts, actor->position, actor->position);
    }
    salvage->unfinished = NULL;
}

relive_status rl_survivors_note(struct salvage *salvage, const struct record *record,
                                uint64_t position, relive_error *error)
{
    struct survivor *actor = NULL;
    if (!(record->flags & RECORD_SYSTEM) && !(actor = find(salvage, record->name)))
        return rl_no_memory(error);
    uint64_t before = position - rl_record_positions(record);
    if (!actor || actor != salvage->unfinished || actor->position != before)
        cut_turn(salvage);
    if (!actor)
        return RELIVE_OK;
    reach(actor, record->seq_before, before);
    if (record->event_count) {
        actor->head.seq = record->seq_before + record->event_count;
        reach(actor, actor->head.seq, position);
    }
    actor->position = position;
    actor->head.finished |= (record->flags & RECORD_FINISHED) != 0;
    salvage->unfinished = record->flags & RECORD_END ? NULL : actor;
    struct deletion deletion;
    if (rl_record_deletion(record, &deletion)) {
        actor->head.deleted_to = deletion.deleted_to;
        actor->head.gone = deletion.is_gone;
        actor->head.erased = deletion.is_erased;
    }
    struct loss loss;
    if (rl_record_loss(record, &loss)) {
        actor->was_held = loss.flags & LOSS_HOLDS;
        actor->mark.size = 0;
        rl_buffer_append(&actor->mark, loss.holes.data, loss.holes.size);
    }
    return RELIVE_OK;
}

/* ---- Snapshots ---- */

/* A deleted snapshot still proves a number, since none is written before its events. */
static relive_status note_snapshot(void *context, const struct snapshot_entry *entry,
                                   struct slice content, bool is_live, relive_error *error)
{
    (void)content;
    struct survivor *actor = find(context, entry->name);
    if (!actor)
        return rl_no_memory(error);
    uint64_t *newest = is_live ? &actor->live_snapshot : &actor->other_snapshot;
    if (*newest < entry->seq)
        *newest = entry->seq;
    reach(actor, entry->seq, entry->position);
    if (entry->seq == actor->head.seq && actor->position < entry->position)
        actor->position = entry->position;
    return RELIVE_OK;
}

/* The last number that replay cannot read, up to a bound. */
static uint64_t last_missing(const struct survivor *actor, uint64_t bound)
{
    uint64_t last = actor->head.deleted_to;
    for (size_t i = 0; i < LENGTH(struct hole, &actor->holes); i++) {
        struct interval numbers = ITEMS(struct hole, &actor->holes)[i].numbers;
        if (numbers.first <= bound && numbers.last > last)
            last = numbers.last;
    }
    return last;
}

/* One that may have been dropped for being wrong is taken only where nothing else will do. */
static bool needs_other_snapshot(const struct salvage *salvage, const struct survivor *actor)
{
    return !salvage->facts->has_all_snapshots && !actor->head.gone &&
           actor->other_snapshot > actor->live_snapshot &&
           actor->other_snapshot >= actor->head.deleted_to + actor->head.erased &&
           last_missing(actor, actor->other_snapshot) > actor->live_snapshot;
}

static relive_status copy_snapshot(void *context, const struct snapshot_entry *entry,
                                   struct slice content, bool is_live, relive_error *error)
{
    struct salvage *salvage = context;
    const struct survivor *actor = find(salvage, entry->name);
    if (!actor)
        return rl_no_memory(error);
    if (!is_live && (entry->seq != actor->other_snapshot || !needs_other_snapshot(salvage, actor)))
        return RELIVE_OK;
    struct snapshot_entry named = *entry;
    named.name = name_of(actor);
    salvage->result.snapshots++;
    return rl_load_snapshot(salvage->load, &named, content, error);
}

relive_status rl_survivors_settle(struct salvage *salvage, relive_error *error)
{
    cut_turn(salvage);
    if (salvage->cuts.failed)
        return rl_no_memory(error);
    relive_status status = rl_wreck_snapshots(salvage->wreck, note_snapshot, salvage, error);
    return status == RELIVE_OK ? rl_wreck_snapshots(salvage->wreck, copy_snapshot, salvage, error)
                               : status;
}

/* ---- Marks ---- */

static bool is_suspect(const struct salvage *salvage, const struct survivor *actor)
{
    uint64_t doubt_to = rl_salvage_doubt_to(salvage);
    return doubt_to > actor->position && !actor->head.finished &&
           (doubt_to > salvage->facts->index_to ||
            !rl_wreck_index_clears(salvage->wreck, name_of(actor), actor->position));
}

/* Draws both ends in to positions that are lost. */
static struct interval narrow(const struct salvage *salvage, struct interval positions)
{
    struct slice gaps = rl_buffer_slice(&salvage->facts->gaps);
    const struct interval *first = rl_intervals_after(gaps, positions.first - 1);
    if (!first || first->first > positions.last)
        return (struct interval){0};
    const struct interval *last = rl_intervals_after(gaps, positions.last - 1);
    if (!last)
        last = (const struct interval *)(const void *)(gaps.data + gaps.size) - 1;
    else if (last->first > positions.last)
        last--;
    return (struct interval){first->first > positions.first ? first->first : positions.first,
                             last->last < positions.last ? last->last : positions.last};
}

/* Encodes the holes, and tells those that no earlier mark has. True if there is such a one. */
static bool tell_holes(const struct salvage *salvage, const struct survivor *actor,
                       uint64_t covered_to, struct buffer *encoded)
{
    struct loss earlier = {.holes = rl_buffer_slice(&actor->mark)};
    bool has_new = false;
    for (size_t i = 0; i < LENGTH(struct hole, &actor->holes); i++) {
        struct hole hole = ITEMS(struct hole, &actor->holes)[i];
        struct interval numbers = hole.numbers;
        if (numbers.last <= actor->head.deleted_to)
            continue;
        if (numbers.first <= actor->head.deleted_to)
            numbers.first = actor->head.deleted_to + 1;
        rl_buffer_append_varint(encoded, numbers.first);
        rl_buffer_append_varint(encoded, numbers.last);
        if (rl_loss_hole_end(&earlier, numbers.first) >= numbers.last)
            continue;
        has_new = true;
        rl_salvage_tell(salvage, actor->name, narrow(salvage, hole.positions),
                        "events %" PRIu64 " to %" PRIu64 "%s", numbers.first, numbers.last,
                        numbers.last <= covered_to ? ", which a snapshot covers" : "");
    }
    return has_new;
}

/* Tells the reasons other than holes for which it must refuse. True if there is one. */
static bool tell_doubts(const struct salvage *salvage, const struct survivor *actor)
{
    bool suspect = is_suspect(salvage, actor), other = needs_other_snapshot(salvage, actor);
    if (suspect)
        rl_salvage_tell(salvage, actor->name,
                        narrow(salvage, (struct interval){actor->position + 1, UINT64_MAX}),
                        "any events after %" PRIu64, actor->head.seq);
    if (other)
        rl_salvage_tell(salvage, actor->name, (struct interval){0},
                        "the proof that its snapshot at %" PRIu64
                        ", which it needs, was not dropped",
                        actor->other_snapshot);
    if (!other && !salvage->facts->has_all_snapshots && !actor->head.gone && !actor->head.erased &&
        actor->live_snapshot < actor->head.deleted_to)
        rl_salvage_tell(salvage, actor->name, (struct interval){0},
                        "any snapshot of its deleted events 1 to %" PRIu64, actor->head.deleted_to);
    if (actor->is_cut)
        rl_salvage_tell(salvage, actor->name, (struct interval){0},
                        "the end of a turn, whose first events are kept");
    return suspect || other || actor->is_cut;
}

static relive_status mark(struct salvage *salvage, const struct survivor *actor,
                          relive_error *error)
{
    struct loss loss = {.covered_to = needs_other_snapshot(salvage, actor) ? actor->other_snapshot
                                                                           : actor->live_snapshot};
    struct buffer holes = rl_buffer(salvage->allocator);
    bool has_holes = tell_holes(salvage, actor, loss.covered_to, &holes);
    bool is_in_doubt = tell_doubts(salvage, actor);
    bool holds = is_in_doubt || actor->was_held ||
                 (has_holes && last_missing(actor, UINT64_MAX) > loss.covered_to);
    loss.flags = holds ? LOSS_HOLDS : 0;
    loss.holes = rl_buffer_slice(&holes);
    salvage->result.held += holds;
    if (has_holes || is_in_doubt)
        rl_loss_write(&salvage->record, name_of(actor), &actor->head, &loss);
    salvage->record.failed |= holes.failed || actor->holes.failed || actor->mark.failed;
    rl_buffer_free(&holes);
    return salvage->record.size || salvage->record.failed ? rl_salvage_append(salvage, error)
                                                          : RELIVE_OK;
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(struct survivor *const *)a)->name, (*(struct survivor *const *)b)->name);
}

relive_status rl_survivors_mark(struct salvage *salvage, relive_error *error)
{
    const struct wreck_facts *facts = salvage->facts;
    struct buffer sorted = rl_buffer(salvage->allocator);
    uint64_t indexed = 0, doubt_to = rl_salvage_doubt_to(salvage);
    for (size_t i = 0; i < salvage->actors.capacity; i++) {
        const struct survivor *actor = salvage->actors.slots[i].item;
        if (!actor)
            continue;
        rl_buffer_append(&sorted, (const void *)&actor, sizeof(struct survivor *));
        indexed += actor->head.seq && actor->first_position <= facts->index_to;
    }
    SORT(struct survivor *, &sorted, by_name);
    relive_status status = sorted.failed ? rl_no_memory(error) : RELIVE_OK;
    for (size_t i = 0; status == RELIVE_OK && i < LENGTH(struct survivor *, &sorted); i++)
        status = mark(salvage, ITEMS(struct survivor *, &sorted)[i], error);
    rl_buffer_free(&sorted);
    if (doubt_to && (doubt_to > facts->index_to || indexed != facts->index_actors)) {
        salvage->store_flags |= LOSS_HOLDS;
        rl_salvage_tell(salvage, NULL, (struct interval){0},
                        "any actor that had all its events there; every name without a record "
                        "refuses");
    }
    return status;
}
