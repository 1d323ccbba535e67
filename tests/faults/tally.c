/* The durable kind of the workloads, and stores of it. */
#include "tests/faults/tally.h"

const char *const tally_names[ACTORS] = {"tally/0", "tally/1", "tally/2", "tally/3"};
const relive_journal_options small_journal = {RELIVE_JOURNAL_OPTIONS_INIT, .ring_bytes = 65536,
                                              .index_run_entries = 4};

Faults__Added tally_event(uint64_t seq, const char *note)
{
    Faults__Added added = FAULTS__ADDED__INIT;
    added.amount = seq;
    added.note = (char *)note;
    return added;
}

void tally_check_state(const Faults__Tally *state, uint64_t seq)
{
    CHECK(state->total == seq * (seq + 1) / 2);
    CHECK(!seq || (state->last && state->last->amount == seq && state->note[0]));
    CHECK(!seq || (state->n_amounts == 1 && state->amounts[0] == seq && state->n_recent == 1));
}

static relive_status after_events(relive_turn *turn, const void *state,
                                  const relive_message *command)
{
    (void)state;
    relive_raw credit = relive_json("credit", "{}"), poison = relive_json("poison", "{}");
    relive_raw tick = relive_json("tick", "{}"), work = relive_json("work", "{}");
    if (relive_message_is(command, "post"))
        STEP(relive_post(turn, "tally/1", &credit.base));
    if (relive_message_is(command, "risk"))
        STEP(relive_post(turn, "tally/2", &poison.base));
    if (relive_message_is(command, "timer")) {
        STEP(relive_schedule_at(turn, "never", &tick.base, relive_now(turn) + 5, 0));
        STEP(relive_unschedule(turn, "never"));
        STEP(relive_schedule_in(turn, "soon", &tick.base, 5, 0));
    }
    if (relive_message_is(command, "later"))
        STEP(relive_schedule_in(turn, "later", &tick.base, RELIVE_MAX_DELAY_MS / 2, 0));
    if (relive_message_is(command, "effect"))
        STEP(relive_request_effect(turn, &work.base, NULL));
    if (relive_message_is(command, "finish"))
        STEP(relive_finish(turn));
    return RELIVE_OK;
}

/* A turn that has been told of something must be able to see it, or else not count. */
static const char *note_of(relive_turn *turn, const relive_message *command)
{
    const char *type = relive_message_type(command);
    if (relive_turn_effect(turn))
        return "result";
    if (relive_turn_returned(turn))
        return "news";
    if (relive_turn_projected(turn))
        return "projected";
    CHECK(strcmp(type, "credit") != 0 || (relive_posted_by(turn) && relive_cause(turn)));
    CHECK(strcmp(type, "tick") != 0 || relive_turn_timer(turn));
    return type;
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    static const char *const tags[] = {"tagged", NULL};
    static const relive_pair pairs[] = {{"key", "value"}, {0}};
    static const relive_persist_options more = {RELIVE_PERSIST_OPTIONS_INIT, .tags = tags,
                                                .pairs = pairs};
    tally_check_state(state, relive_seq(turn));
    CHECK(relive_state(turn) == state);
    if (relive_message_is(command, "poison"))
        return relive_fail(turn, 1, "poison");
    if (relive_message_is(command, "refuse"))
        return relive_reject(turn, "%s says no", relive_name(turn));
    Faults__Added added = tally_event(relive_seq(turn) + 1, note_of(turn, command));
    if (!relive_correlation(turn))
        STEP(relive_set_correlation(turn, "request"));
    STEP(added.amount % 2 ? relive_persist(turn, &added.base)
                          : relive_persist_with(turn, &added.base, &more));
    if (added.amount % 3 == 0)
        STEP(relive_take_snapshot(turn));
    STEP(relive_reply_state(turn));
    return relive_then(turn, after_events);
}

/* An edit that fails makes the callback fail, whatever that returns. */
static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    Faults__Tally *tally = state;
    const Faults__Added *added = relive_message_as(event, &faults__added__descriptor);
    CHECK(relive_edit_data(edit) == tally_names && !relive_edit_actor(edit));
    CHECK(added);
    tally->total += added->amount;
    if (tally->n_amounts)
        relive_remove(edit, state, "amounts", 0);
    relive_clear(edit, state, "recent");
    relive_set_string(edit, state, "note", added->note);
    relive_set_message(edit, state, "last", &added->base);
    relive_append_message(edit, state, "recent", &added->base);
    relive_append_value(edit, state, "amounts", &added->amount, sizeof added->amount);
    if (added->amount == 1) {
        relive_set_bytes(edit, state, "blob", "ab", 2);
        relive_append_string(edit, state, "notes", added->note);
        relive_append_bytes(edit, state, "blobs", "cd", 2);
    }
    return RELIVE_OK;
}

static relive_status post_stop(relive_turn *turn, void *context)
{
    (void)context, (void)relive_is_falling_asleep(turn);
    CHECK(relive_kind_data(turn) == tally_names);
    return RELIVE_OK;
}

const relive_kind tally_kind = {
    RELIVE_KIND_INIT,
    .name = "tally",
    .state = &faults__tally__descriptor,
    .events = (const ProtobufCMessageDescriptor *const[]){&faults__added__descriptor, NULL},
    .commands = (const ProtobufCMessageDescriptor *const[]){&faults__added__descriptor, NULL},
    .json_commands = (const char *const[]){"add", NULL},
    .decide = decide,
    .apply = apply,
    .post_stop = post_stop,
    .data = tally_names,
};
const relive_kind *const tally_kinds[] = {&tally_kind, NULL};

bool tally_open_journal(relive_access access)
{
    DO(relive_journal_open(STORE, access, &small_journal, &trial.journal, &last_error));
    return true;
}

static void show_entry(void *context, const relive_log_entry *entry)
{
    (void)context;
    CHECK(entry->text[0]);
    if (trial.fault.is_shown)
        fprintf(stderr, "log: %s\n", entry->text);
}

relive_options tally_options(void)
{
    return (relive_options){
        RELIVE_OPTIONS_INIT,       .store = STORE,    .kinds = tally_kinds, .workers = 2,
        .journal = &small_journal, .log = show_entry, .max_attempts = 2};
}

bool tally_open_system(const relive_options *options)
{
    DO(relive_open(options, &trial.system, &last_error));
    trial.journal = relive_system_journal(trial.system);
    return true;
}

static bool ask_once(int actor, const char *type, const char *id)
{
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .id = id,
                                         .timeout_ms = PATIENCE_MS};
    relive_raw command = relive_json(type, "{\"a\": [1, \"\\u00e9\"]}");
    relive_answer_free(trial.answer);
    trial.answer = NULL;
    if (SUCCEEDS(relive_ask(trial.system, relive_to_name(tally_names[actor]), &command.base,
                            &options, &trial.answer, &last_error)))
        return true;
    CHECK(trial.answer || last_error.status != RELIVE_UNKNOWN); /* the time has run out */
    /* An actor that could not start is stopped. */
    (void)relive_recreate(trial.system, tally_names[actor], NULL);
    return false;
}

bool tally_ask(int actor, const char *type, const char *id)
{
    UNTIL(ask_once(actor, type, id));
    CHECK(trial.answer && trial.answer->reply);
    if (trial.answer->seq > trial.acknowledged[actor])
        trial.acknowledged[actor] = trial.answer->seq;
    const Faults__Tally *state = relive_message_as(trial.answer->reply, &faults__tally__descriptor);
    CHECK(state || inject_victim());
    if (state)
        tally_check_state(state, trial.answer->seq);
    return true;
}

static relive_status append_once(relive_append *turn, bool *is_in_doubt)
{
    relive_status status = relive_journal_append(trial.journal, turn, 1, &last_error);
    CHECK(turn->status == status);
    if (status == RELIVE_CONFLICT && *is_in_doubt)
        return RELIVE_OK;
    *is_in_doubt |= status == RELIVE_UNKNOWN;
    return status;
}

bool tally_append(int actor, size_t count)
{
    static char note[3000];
    memset(note, 'n', sizeof note - 1);
    Faults__Added added[4];
    relive_new_event events[4];
    uint64_t *seq = &trial.acknowledged[actor];
    for (size_t i = 0; i < count; i++) {
        added[i] = tally_event(*seq + i + 1, note);
        events[i] = (relive_new_event){RELIVE_NEW_EVENT_INIT, .payload = &added[i].base,
                                       .correlation = "request"};
    }
    relive_append turn = {RELIVE_APPEND_INIT, .actor = tally_names[actor], .expected_seq = *seq,
                          .events = events, .event_count = count};
    bool is_in_doubt = false;
    DO(append_once(&turn, &is_in_doubt));
    *seq += count;
    CHECK(turn.seq == *seq);
    return true;
}

static relive_status ignore_batch(void *context, const relive_event_batch *batch,
                                  relive_error *error)
{
    (void)context, (void)batch, (void)error;
    return RELIVE_OK;
}

void tally_prepare(void)
{
    static const relive_projection view = {RELIVE_PROJECTION_INIT, .name = "view",
                                           .handle = ignore_batch};
    relive_options options = tally_options();
    tally_open_system(&options);
    tally_ask(0, "later", "a");
    tally_ask(1, "add", "a");
    tally_ask(2, "effect", "a");
    for (int i = 0; i < 3; i++)
        tally_ask(0, "add", NULL);
    trial_pause(100);
    MUST(relive_journal_compact(trial.journal, NULL, &last_error));
    tally_ask(3, "risk", "a");
    for (int i = 0; i < 3; i++)
        tally_ask(0, "add", NULL);
    trial_pause(60000);
    trial.acknowledged[3]++; /* the news that its message is parked */
    MUST(relive_start_projection(trial.system, &view, &last_error));
    MUST(relive_await_projection(trial.system, "view", RELIVE_NEWEST, PATIENCE_MS, &last_error));
    trial_close();
}

static void refuse_problem(void *context, const relive_problem *problem)
{
    FAIL("%s does not verify: %s", (const char *)context, problem->text);
}

void tally_check_store(const char *store)
{
    relive_journal *journal;
    MUST(relive_journal_open(store, RELIVE_CREATE, &small_journal, &journal, &last_error));
    MUST(relive_verify(journal, NULL, refuse_problem, (void *)store, &last_error));
    for (int i = 0; i < ACTORS; i++) {
        relive_head head;
        relive_replayed *replayed;
        MUST(relive_journal_head(journal, tally_names[i], &head, &last_error));
        CHECK(head.seq >= trial.acknowledged[i]);
        if (!head.seq || head.erased || head.gone)
            continue;
        MUST(relive_replay(journal, &tally_kind, tally_names[i], NULL, &replayed, &last_error));
        tally_check_state(replayed->state, head.seq);
        relive_replayed_free(replayed);
    }
    MUST(relive_journal_close(journal, &last_error));
}
