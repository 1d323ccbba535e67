/* Writing an event's provenance, and reading it back in a batch or in a receiver's turn. */
#include "runtime/projections/provenance.h"

#include "base/error.h"
#include "journal/metadata.h"
#include "runtime/core/turn.h"
#include "runtime/mail/post.h"

#include <relive/projection.h>

struct slice rl_provenance_make(const relive_event *event, uint64_t generation, struct arena *arena)
{
    const uint64_t numbers[] = {generation, event->position, event->seq, (uint64_t)event->time,
                                (uint64_t)event->recorded};
    const struct slice texts[] = {rl_slice_with_nul(event->actor),
                                  rl_slice_with_nul(event->command_id)};
    const struct metadata metadata = {event->correlation, event->cause, event->tags, event->pairs};
    size_t size = sizeof numbers + rl_metadata_size(&metadata);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        size += rl_varint_size(texts[i].size) + texts[i].size;
    uint8_t *start = rl_arena_allocate(arena, size), *to = start;
    if (!start)
        return rl_slice(NULL, 0);
    for (size_t i = 0; i < COUNT_OF(numbers); i++, to += sizeof *numbers)
        rl_put_u64(to, numbers[i]);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        to = rl_put_slice(rl_put_varint(to, texts[i].size), texts[i]);
    rl_metadata_put(to, &metadata);
    return rl_slice(start, size);
}

relive_status rl_provenance_lend(struct slice stored, uint64_t *generation, relive_event *event,
                                 struct arena *arena, relive_error *error)
{
    struct reader reader = rl_reader(stored);
    *generation = rl_read_u64(&reader);
    event->position = rl_read_u64(&reader);
    event->seq = rl_read_u64(&reader);
    event->time = (int64_t)rl_read_u64(&reader);
    event->recorded = (int64_t)rl_read_u64(&reader);
    event->actor = rl_read_text(&reader);
    event->command_id = rl_read_text(&reader);
    struct slice metadata = rl_slice(reader.at, reader.left);
    if (reader.failed || !event->actor || !rl_metadata_is_well_formed(metadata))
        return rl_fail(error, RELIVE_DAMAGED, "a projected message is malformed");
    return rl_metadata_lend(metadata, event, arena) ? RELIVE_OK : rl_no_memory(error);
}

const relive_projected *relive_turn_projected(relive_turn *turn)
{
    const struct delivery *delivery = rl_turn_is_live(turn) ? rl_turn_delivery(turn) : NULL;
    if (!delivery || delivery->letter.sort != LETTER_PROJECTED)
        return NULL;
    struct {
        relive_projected seen;
        relive_event event;
    } *lent = rl_arena_allocate(&turn->arena, sizeof *lent);
    relive_status status = lent ? rl_provenance_lend(delivery->letter.extra, &lent->seen.generation,
                                                     &lent->event, &turn->arena, &turn->error)
                                : rl_no_memory(&turn->error);
    /* Else the handler would take it for a command from anyone, and consume it. */
    if (status != RELIVE_OK) {
        rl_turn_break(turn, status);
        return NULL;
    }
    lent->event.message = &turn->message;
    lent->seen.projection = delivery->letter.label;
    lent->seen.event = &lent->event;
    return &lent->seen;
}
