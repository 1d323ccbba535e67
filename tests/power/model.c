/* The turns of the model, and the states that they give. */
#include "model.h"

#include "base/hash.h"

static const char *const names[ACTORS] = {"tally/0", "tally/1", "tally/2",
                                          "tally/3", "item/4",  "item/5"};

const char *actor_name(size_t actor)
{
    return names[actor];
}

size_t actor_named(struct slice name)
{
    size_t actor = 0;
    while (actor < ACTORS && !rl_slice_equal(name, rl_slice_of(names[actor])))
        actor++;
    return actor;
}

void model_event(const struct model_of_turns *model, size_t actor, uint64_t seq, struct buffer *to)
{
    uint64_t seed = derive(derive(model->seed, actor), seq);
    size_t size = 24 + draw(&seed) % model->event_bytes;
    if (actor == 0 && seq == model->seq_after[0][LARGE_ROUND + 1])
        size = LARGE_EVENT_BYTES;
    if (actor >= TALLIES)
        rl_buffer_printf(to, "{\"item\":\"%zu\",\"type\":\"" TALLY_EVENT "\",\"text\":\"", actor);
    size_t start = to->size;
    resize(to, start + size);
    for (size_t i = 0; i < size; i++)
        to->data[start + i] = (uint8_t)('a' + draw(&seed) % 26);
    if (actor >= TALLIES)
        append(to, "\"}", 2);
}

void model_init(struct model_of_turns *model, uint64_t seed, size_t event_bytes)
{
    *model = (struct model_of_turns){.seed = seed, .event_bytes = event_bytes};
    struct buffer event = new_buffer();
    for (size_t actor = 0; actor < ACTORS; actor++) {
        uint64_t *seq_after = model->seq_after[actor];
        for (size_t round = 0; round < MAX_ROUNDS; round++)
            seq_after[round + 1] =
                seq_after[round] + 1 + (actor < TALLIES ? draw(&seed) % MAX_TURN_EVENTS : 0);
        for (uint64_t seq = 1; seq <= seq_after[MAX_ROUNDS]; seq++) {
            rl_buffer_clear(&event);
            model_event(model, actor, seq, &event);
            model->hashes[actor][seq] = rl_hash(rl_buffer_slice(&event), 0);
        }
    }
    rl_buffer_free(&event);
}

size_t model_rounds(const struct model_of_turns *model, size_t actor, uint64_t seq)
{
    size_t rounds = 0;
    while (rounds <= MAX_ROUNDS && model->seq_after[actor][rounds] != seq)
        rounds++;
    return rounds;
}

struct tally model_state(const struct model_of_turns *model, size_t actor, uint64_t after,
                         uint64_t seq)
{
    struct tally state = {.events = seq - after};
    while (after < seq)
        state.digest = state.digest * TALLY_FACTOR + model->hashes[actor][++after];
    return state;
}

void model_append(const struct model_of_turns *model, relive_journal *journal, size_t actor,
                  size_t round)
{
    require(round < MAX_ROUNDS, "the model has no round %zu", round);
    struct buffer bytes[MAX_TURN_EVENTS];
    relive_raw payloads[MAX_TURN_EVENTS];
    relive_new_event events[MAX_TURN_EVENTS];
    uint64_t seq = model->seq_after[actor][round];
    size_t count = model->seq_after[actor][round + 1] - seq;
    for (size_t i = 0; i < count; i++) {
        bytes[i] = new_buffer();
        model_event(model, actor, seq + 1 + i, &bytes[i]);
        payloads[i] = relive_bytes(TALLY_EVENT, bytes[i].data, bytes[i].size);
        events[i] = (relive_new_event){RELIVE_NEW_EVENT_INIT, .payload = &payloads[i].base};
    }
    relive_append turn = {RELIVE_APPEND_INIT, .actor = names[actor], .expected_seq = seq,
                          .events = events, .event_count = count};
    relive_error error;
    require_ok(relive_journal_append(journal, &turn, 1, &error));
    for (size_t i = 0; i < count; i++)
        rl_buffer_free(&bytes[i]);
}
