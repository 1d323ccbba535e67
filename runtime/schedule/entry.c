/* Writing and reading the entries of timers and clocks. */
#include "runtime/schedule/entry.h"

#include "base/error.h"

#include <inttypes.h>
#include <relive/schedule.h>

/* Far beyond any real time, yet a few of them can be added up. */
#define MAX_TIME (INT64_C(1) << 60)

static bool is_sane(int64_t time)
{
    return time > -MAX_TIME && time < MAX_TIME;
}

struct agenda_key rl_timer_key(struct slice actor, struct slice key)
{
    struct digest digest = rl_digest(key);
    return (struct agenda_key){LIST_TIMERS, rl_digest(actor), digest.high, digest.low};
}

struct slice rl_timer_terms(struct timer_terms *terms, uint64_t period_ms, bool is_delayed)
{
    uint8_t *end = rl_put_varint(terms->bytes, period_ms);
    if (is_delayed)
        *end++ = 1;
    return rl_slice(terms->bytes, (size_t)(end - terms->bytes));
}

relive_status rl_timer_put(struct draft *draft, const struct agenda_key *key, struct due due,
                           const struct letter *letter, relive_error *error)
{
    uint8_t *value;
    const struct agenda_put put = {
        .key = *key, .has_due = true, .due = due, .size = rl_letter_size(letter)};
    relive_status status = rl_draft_put(draft, &put, &value, NULL, error);
    if (status == RELIVE_OK)
        rl_letter_put(letter, value);
    return status;
}

uint64_t rl_timer_period_ms(const struct letter *letter)
{
    struct reader reader = rl_reader(letter->extra);
    return rl_read_varint(&reader);
}

bool rl_timer_is_relative(const struct letter *letter, struct due due)
{
    return due.lane != WALL_LANE || letter->extra.size > rl_varint_size(rl_timer_period_ms(letter));
}

relive_status rl_timer_parse(const struct agenda_entry *entry, struct letter *letter,
                             relive_error *error)
{
    if (entry->has_due && entry->due.lane < MAX_LANES && is_sane(entry->due.time) &&
        rl_letter_parse(letter, entry->value) && letter->sort == LETTER_TIMER && letter->label &&
        rl_timer_period_ms(letter) <= RELIVE_MAX_DELAY_MS)
        return RELIVE_OK;
    return rl_fail(error, RELIVE_DAMAGED, "the timer at position %" PRIu64 " is malformed",
                   entry->place.position);
}

relive_status rl_lane_offset_put(struct draft *draft, uint32_t lane, int64_t offset,
                                 relive_error *error)
{
    const struct agenda_put put = {.key = {.list = LIST_CLOCKS, .major = lane},
                                   .size = sizeof offset};
    uint8_t *value;
    relive_status status = rl_draft_put(draft, &put, &value, NULL, error);
    if (status == RELIVE_OK)
        rl_put_u64(value, (uint64_t)offset);
    return status;
}

static relive_status take_offset(void *context, const struct agenda_entry *entry,
                                 relive_error *error)
{
    struct lane_offsets *offsets = context;
    if (entry->key.minor) /* the clock of effects */
        return RELIVE_OK;
    struct reader reader = rl_reader(entry->value);
    int64_t offset = (int64_t)rl_read_u64(&reader);
    uint64_t lane = entry->key.major;
    if (reader.failed || !is_sane(offset) || lane == WALL_LANE || lane >= MAX_LANES)
        return rl_fail(error, RELIVE_DAMAGED, "the clock at position %" PRIu64 " is malformed",
                       entry->place.position);
    offsets->of_lane[lane] = offset;
    offsets->lane_count = (uint32_t)lane + 1;
    return RELIVE_OK;
}

relive_status rl_lane_offsets_read(relive_journal *journal, struct lane_offsets *offsets,
                                   relive_error *error)
{
    *offsets = (struct lane_offsets){.lane_count = 1};
    const struct agenda_scan scan = {.order = AGENDA_BY_KEY, .key.list = LIST_CLOCKS};
    relive_status status = rl_agenda_walk(journal, scan, take_offset, offsets, error);
    if (status == RELIVE_DAMAGED)
        offsets->lane_count = MAX_LANES;
    return status;
}
