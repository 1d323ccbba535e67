/* Writing and reading news, and parked letters. */
#include "runtime/mail/news.h"

#include "base/error.h"
#include "runtime/core/turn.h"

#include <inttypes.h>
#include <stdio.h>

static const char *read_text(struct reader *reader)
{
    struct slice text = rl_read_sized(reader);
    if (!text.size || text.data[text.size - 1] != 0)
        reader->failed = true;
    return (const char *)text.data;
}

struct place_text rl_place_text(struct place place)
{
    struct place_text id;
    (void)snprintf(id.text, sizeof id.text, "%" PRIu64 ".%" PRIu32, place.position, place.index);
    return id;
}

relive_status rl_news_add(struct durables *durables, struct draft *draft,
                          const struct letter *about, struct news news,
                          struct envelope_queue *copies, relive_error *error)
{
    bool is_timer = about->sort == LETTER_TIMER;
    if (!is_timer && !(about->sort == LETTER_MESSAGE && about->from))
        return RELIVE_OK;
    struct buffer extra = rl_buffer(draft->changes.allocator);
    rl_buffer_append_u8(&extra, (uint8_t)news.reason);
    rl_buffer_append_sized(&extra, rl_slice_with_nul(news.text));
    uint8_t *room = rl_buffer_extend(&extra, rl_payload_stored_size(&about->payload));
    if (room)
        rl_payload_store(&about->payload, room);
    const struct letter letter = {
        .sort = LETTER_NEWS,
        .to = is_timer ? about->to : about->from,
        .from = about->to,
        .correlation = about->correlation,
        .label = is_timer ? about->label : NULL,
        .extra = rl_buffer_slice(&extra),
        .payload = {.type = rl_slice_of(news.type), .encoding = RELIVE_BYTES}};
    relive_status status =
        extra.failed ? rl_no_memory(error) : rl_mail_add(durables, draft, &letter, copies, error);
    rl_buffer_free(&extra);
    return status;
}

const relive_returned *relive_turn_returned(relive_turn *turn)
{
    const struct delivery *delivery = rl_turn_delivery(turn);
    if (!delivery || delivery->letter.sort != LETTER_NEWS)
        return NULL;
    struct {
        relive_returned returned;
        relive_message message;
    } *lent = rl_arena_allocate(&turn->arena, sizeof *lent);
    if (!lent) {
        rl_turn_break(turn, rl_no_memory(&turn->error));
        return NULL;
    }
    struct reader extra = rl_reader(delivery->letter.extra);
    lent->returned =
        (relive_returned){.to = delivery->letter.from, .timer = delivery->letter.label};
    lent->returned.reason = (relive_status)rl_read_u8(&extra);
    lent->returned.text = read_text(&extra);
    if (extra.failed || !rl_message_parse(&lent->message, rl_slice(extra.at, extra.left))) {
        rl_turn_break(turn, rl_fail(&turn->error, RELIVE_DAMAGED, "the stored news is malformed"));
        return NULL;
    }
    lent->returned.message = rl_message_lend(&lent->message, &turn->arena);
    return &lent->returned;
}

relive_status rl_parked_add(struct draft *draft, const struct parked *parked, relive_error *error)
{
    struct slice cause = rl_slice_with_nul(parked->cause);
    const struct agenda_put put = {.key = rl_parked_key(parked->place),
                                   .size = sizeof parked->time + rl_varint_size(parked->attempts) +
                                           rl_varint_size(cause.size) + cause.size +
                                           parked->stored_letter.size};
    uint8_t *to;
    relive_status status = rl_draft_put(draft, &put, &to, NULL, error);
    if (status != RELIVE_OK)
        return status;
    rl_put_u64(to, (uint64_t)parked->time);
    to = rl_put_varint(rl_put_varint(to + sizeof parked->time, parked->attempts), cause.size);
    rl_put_slice(rl_put_slice(to, cause), parked->stored_letter);
    return RELIVE_OK;
}

relive_status rl_parked_parse(const struct agenda_entry *entry, struct parked *parked,
                              struct letter *letter, relive_error *error)
{
    struct reader reader = rl_reader(entry->value);
    parked->place = (struct place){entry->key.major, (uint32_t)entry->key.minor};
    parked->time = (int64_t)rl_read_u64(&reader);
    parked->attempts = (uint32_t)rl_read_varint(&reader);
    parked->cause = read_text(&reader);
    parked->stored_letter = rl_slice(reader.at, reader.left);
    if (reader.failed || !rl_letter_parse(letter, parked->stored_letter))
        return rl_fail(error, RELIVE_DAMAGED, "the parked message %s is malformed",
                       rl_place_text(parked->place).text);
    return RELIVE_OK;
}
