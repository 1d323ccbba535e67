/* Timers in their actors' turns: setting, cancelling and consuming them. */
#include "base/error.h"
#include "runtime/durable/actor.h"
#include "runtime/durable/wishes.h"
#include "runtime/schedule/schedule.h"

#include <inttypes.h>
#include <relive/schedule.h>

#define YEAR_1_US INT64_C(-62135596800000000)
#define YEAR_10000_US INT64_C(253402300800000000)

static struct schedule *schedule_of(const struct cell *cell)
{
    return rl_kind_of_cell(cell)->durables->schedule;
}

static _Atomic uint32_t *stripe_of(struct schedule *schedule, const struct agenda_key *key)
{
    return &schedule->changing[(key->owner.low ^ key->minor) % CHANGE_STRIPES];
}

/* The payload of a pledge. */
struct change {
    _Atomic uint32_t *stripe;
    struct due due; /* at TIME_NEVER for a removal */
};

static void settle_change(struct courier *courier, struct envelope *pledge)
{
    struct change change;
    memcpy(&change, pledge->data, sizeof change);
    atomic_fetch_sub(change.stripe, 1);
    /* Whatever the status: a commit that failed may still be there when the store has reopened. */
    if (change.due.time != TIME_NEVER)
        rl_lane_announce(rl_durables(courier->system)->schedule, change.due);
    rl_envelope_free(pledge);
}

static relive_status pledge_change(relive_turn *turn, const struct agenda_key *key, struct due due)
{
    const struct change change = {stripe_of(schedule_of(turn->cell), key), due};
    const struct payload payload = {
        .type = rl_slice_of(""), .data = &change, .size = sizeof change};
    struct envelope *pledge = rl_envelope_create(turn->system, &payload, NULL, false);
    if (!pledge)
        return rl_no_memory(&turn->error);
    atomic_fetch_add(change.stripe, 1);
    rl_durable_pledge(turn, pledge, settle_change);
    return RELIVE_OK;
}

static relive_status put(relive_turn *turn, const struct agenda_key *key, struct due due,
                         const struct letter *letter)
{
    const struct durable *durable = turn->cell->durable;
    relive_status status =
        rl_lane_note(schedule_of(turn->cell), due.lane, durable->failures, &turn->error);
    if (status == RELIVE_OK)
        status = rl_timer_put(&turn->draft, key, due, letter, &turn->error);
    return status == RELIVE_OK ? pledge_change(turn, key, due) : status;
}

/* ---- The user's calls ---- */

static relive_status make_key(relive_turn *turn, const char *text, struct agenda_key *key)
{
    struct slice checked;
    relive_status status =
        rl_name_check(text, RELIVE_MAX_NAME_BYTES, "the timer's key", &checked, &turn->error);
    if (status == RELIVE_OK)
        *key = rl_timer_key(rl_slice(turn->cell->name, turn->cell->name_size), checked);
    return status;
}

static relive_status check_span(relive_turn *turn, const char *what, uint64_t milliseconds)
{
    if (milliseconds <= RELIVE_MAX_DELAY_MS)
        return RELIVE_OK;
    return rl_fail(&turn->error, RELIVE_INVALID, "a %s of %" PRIu64 " ms is more than 1,000 years",
                   what, milliseconds);
}

static relive_status set(relive_turn *turn, const char *text, const ProtobufCMessage *message,
                         struct due due, uint64_t period_ms, bool is_delayed)
{
    struct timer_terms terms;
    struct agenda_key key;
    struct letter letter = {.sort = LETTER_TIMER,
                            .to = turn->cell->name,
                            .correlation = turn->trace.correlation,
                            .label = text,
                            .extra = rl_timer_terms(&terms, period_ms, is_delayed)};
    relive_status status = make_key(turn, text, &key);
    if (status == RELIVE_OK)
        status = check_span(turn, "period", period_ms);
    if (status == RELIVE_OK)
        status = rl_durable_check_payload(turn, &letter.payload, message);
    return status == RELIVE_OK ? put(turn, &key, due, &letter) : status;
}

static relive_status conclude(relive_turn *turn, const char *verb, relive_status status)
{
    if (status == RELIVE_OK)
        return status;
    return rl_durable_give_up(turn,
                              rl_context(&turn->error, status, "cannot %s a durable timer", verb));
}

relive_status relive_schedule_in(relive_turn *turn, const char *key,
                                 const ProtobufCMessage *message, uint64_t delay_ms,
                                 uint64_t period_ms)
{
    relive_status status = rl_durable_check_storing(turn, "relive_schedule_in");
    if (status != RELIVE_OK)
        return status;
    status = check_span(turn, "delay", delay_ms);
    if (status == RELIVE_OK) {
        struct schedule *schedule = schedule_of(turn->cell);
        uint32_t lane = schedule->current_lane;
        int64_t time = rl_delay_start(schedule) + (int64_t)delay_ms * MICROSECONDS_PER_MS;
        status = set(turn, key, message, (struct due){lane, time}, period_ms, lane == WALL_LANE);
    }
    return conclude(turn, "set", status);
}

relive_status relive_schedule_at(relive_turn *turn, const char *key,
                                 const ProtobufCMessage *message, int64_t time, uint64_t period_ms)
{
    relive_status status = rl_durable_check_storing(turn, "relive_schedule_at");
    if (status != RELIVE_OK)
        return status;
    if (time >= YEAR_1_US && time < YEAR_10000_US)
        status = set(turn, key, message, (struct due){WALL_LANE, time}, period_ms, false);
    else
        status = rl_fail(&turn->error, RELIVE_INVALID,
                         "%" PRId64 " microseconds since 1970 is not in the years 1 to 9999", time);
    return conclude(turn, "set", status);
}

relive_status relive_unschedule(relive_turn *turn, const char *key)
{
    relive_status status = rl_durable_check_storing(turn, "relive_unschedule");
    if (status != RELIVE_OK)
        return status;
    struct agenda_key entry;
    status = make_key(turn, key, &entry);
    if (status == RELIVE_OK)
        status = rl_draft_remove(&turn->draft, &entry, &turn->error);
    if (status == RELIVE_OK)
        status = pledge_change(turn, &entry, (struct due){.time = TIME_NEVER});
    return conclude(turn, "cancel", status);
}

const char *relive_turn_timer(const relive_turn *turn)
{
    const struct delivery *delivery = rl_turn_is_live(turn) ? rl_turn_delivery(turn) : NULL;
    return delivery && delivery->letter.sort == LETTER_TIMER ? delivery->letter.label : NULL;
}

/* ---- Taking a delivery ---- */

/* The agenda shows only what is durable. Another key in the stripe costs a wait, and no more. */
enum pace rl_timer_admit(struct cell *cell, const struct delivery *delivery)
{
    bool may_have_changed = atomic_load(stripe_of(schedule_of(cell), &delivery->key)) != 0;
    return may_have_changed && !rl_durable_is_settled(cell) ? PACE_PARK : PACE_DONE;
}

relive_status rl_timer_check_stored(const struct cell *cell, const struct delivery *delivery,
                                    relive_error *error)
{
    const struct durables *durables = rl_kind_of_cell(cell)->durables;
    struct agenda_page page = rl_agenda_page(durables->system->host.allocator);
    relive_status status = rl_agenda_get(durables->journal, &delivery->key, &page, error);
    if (status == RELIVE_OK &&
        (!page.count || page.entries[0].place.position != delivery->place.position ||
         page.entries[0].place.index != delivery->place.index))
        status = rl_fail(error, RELIVE_NOT_FOUND, "the timer was cancelled or replaced");
    rl_agenda_page_free(&page);
    return status;
}

relive_status rl_timer_consume(relive_turn *turn, const struct delivery *delivery)
{
    const struct durable *durable = turn->cell->durable;
    uint64_t period_ms = rl_timer_period_ms(&delivery->letter);
    if (!period_ms || delivery->is_poison || durable->is_finished)
        return rl_draft_remove(&turn->draft, &delivery->key, &turn->error);

    /* Whole periods from its first time, so that it does not drift. */
    struct due due = delivery->due;
    int64_t period = (int64_t)period_ms * MICROSECONDS_PER_MS;
    int64_t late = rl_lane_now(schedule_of(turn->cell), due.lane) - due.time;
    due.time += (late > 0 ? late / period + 1 : 1) * period;
    return put(turn, &delivery->key, due, &delivery->letter);
}
