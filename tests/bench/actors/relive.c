/* Relive's plain actors, through the public API and at the defaults, but for one mailbox's size. */
#include "candidate.h"
#include "scraper.h"

#include <relive/relive.h>
#include <string.h>

#define NUMBER "number"

struct candidate {
    relive_system *system;
    struct scraper scraper;
    relive_error error;
    enum row row; /* of the batch that is running */
    uint64_t count;
};

struct collector {
    relive_promise result;
    relive_ref partner;
    uint64_t spawned;
    uint64_t received;
    uint64_t sum;
};

static void require_ok(relive_turn *turn, relive_status status)
{
    if (status != RELIVE_OK)
        die("%s: %s", relive_status_name(status), relive_turn_error(turn));
}

static uint64_t number_in(const relive_message *message)
{
    uint64_t number;
    size_t size;
    const void *data = relive_message_data(message, &size);
    if (!relive_message_is(message, NUMBER) || size != sizeof number)
        die("a message is not a number");
    memcpy(&number, data, sizeof number);
    return number;
}

static void tell(relive_turn *turn, relive_ref to, uint64_t number)
{
    relive_raw message = relive_bytes(NUMBER, &number, sizeof number);
    require_ok(turn, relive_turn_tell(turn, relive_to(to), &message.base, NULL));
}

static relive_status end(relive_turn *turn)
{
    return relive_turn_stop(turn, relive_to(relive_self(turn)), RELIVE_STOP_NOW);
}

static relive_status echo(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    tell(turn, relive_sender(turn), number_in(message));
    return RELIVE_OK;
}

static relive_status echo_once(relive_turn *turn, void *state, const relive_message *message)
{
    echo(turn, state, message);
    return end(turn);
}

static relive_status keep(relive_turn *turn, void *state, const relive_message *message)
{
    uint64_t *kept = state;
    *kept += number_in(message);
    tell(turn, relive_sender(turn), *kept);
    return RELIVE_OK;
}

static relive_status send_share(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    const struct candidate *batch = relive_host(turn);
    relive_ref collector = relive_sender(turn);
    for (uint64_t number = number_in(message); number <= batch->count; number += SENDERS)
        tell(turn, collector, number);
    return end(turn);
}

/* Each new actor is sent the next number. */
static void spawn_more(relive_turn *turn, struct collector *collector)
{
    static const relive_props props[] = {
        [PING_PONG] = {RELIVE_PROPS_INIT, .receive = echo},
        [FLOOD] = {RELIVE_PROPS_INIT, .receive = send_share},
        [SPAWN] = {RELIVE_PROPS_INIT, .receive = echo_once},
        [IDLE_MEMORY] = {RELIVE_PROPS_INIT, .receive = keep, .state_size = sizeof(uint64_t)},
    };
    const struct candidate *batch = relive_host(turn);
    for (uint64_t left = actors_at_once(batch->row, batch->count);
         left > 0 && collector->spawned < batch->count; left--) {
        require_ok(turn, relive_turn_spawn(turn, &props[batch->row], NULL, &collector->partner));
        tell(turn, collector->partner, ++collector->spawned);
    }
}

static relive_status collect(relive_turn *turn, void *state, const relive_message *message)
{
    struct collector *collector = state;
    const struct candidate *batch = relive_host(turn);
    if (!collector->spawned) {
        spawn_more(turn, collector);
        return relive_defer(turn, &collector->result);
    }
    collector->sum += number_in(message);
    if (++collector->received == batch->count) {
        relive_raw sum = relive_bytes(NUMBER, &collector->sum, sizeof collector->sum);
        require_ok(turn, relive_turn_fulfil(turn, collector->result, &sum.base, NULL));
        return batch->row == IDLE_MEMORY ? RELIVE_OK : end(turn);
    }
    if (batch->row == PING_PONG)
        tell(turn, collector->partner, collector->received + 1);
    else if (batch->row == IDLE_MEMORY && collector->received == collector->spawned)
        spawn_more(turn, collector);
    return RELIVE_OK;
}

struct candidate *candidate_open(char **settings)
{
    struct candidate *candidate = allocate(1, sizeof *candidate);
    candidate->scraper = scraper_for(*settings);
    relive_options options = {RELIVE_OPTIONS_INIT, .host = candidate};
    if (relive_open(&options, &candidate->system, &candidate->error) != RELIVE_OK)
        die("%s", candidate->error.message);
    return candidate;
}

uint64_t candidate_run_batch(struct candidate *candidate, enum row row, uint64_t count)
{
    candidate->row = row;
    candidate->count = count;
    relive_props props = {RELIVE_PROPS_INIT, .receive = collect,
                          .state_size = sizeof(struct collector)};
    /* Nothing holds the senders back here, and the peers' mailboxes have no bound. */
    if (row == FLOOD || row == SPAWN)
        props.mailbox_capacity = (uint32_t)count;

    relive_raw start = relive_bytes("start", "", 0);
    relive_send_options patience = {RELIVE_SEND_OPTIONS_INIT,
                                    .timeout_ms = PATIENCE_SECONDS * 1000};
    relive_ref collector;
    relive_answer *answer;
    if (relive_spawn(candidate->system, &props, NULL, &collector, &candidate->error) != RELIVE_OK ||
        relive_ask(candidate->system, relive_to(collector), &start.base, &patience, &answer,
                   &candidate->error) != RELIVE_OK)
        die("%s", candidate->error.message);
    uint64_t sum = number_in(answer->reply);
    relive_answer_free(answer);
    scraper_poll(&candidate->scraper, candidate->system);
    return sum;
}

uint64_t candidate_live_actors(struct candidate *candidate)
{
    relive_counts counts = {RELIVE_COUNTS_INIT};
    if (relive_count(candidate->system, &counts, &candidate->error) != RELIVE_OK)
        die("%s", candidate->error.message);
    return counts.actors;
}
