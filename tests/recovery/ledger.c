/* A kind for the recovery tests. */
#include "tests/recovery/ledger.h"

#include "recovery/replay.h"
#include "snapshot/snapshotter.h"

#include <stdio.h>

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    Ledger__Ledger *ledger = state;
    const Ledger__Added *added = relive_message_as(event, &ledger__added__descriptor);
    const Ledger__Noted *noted = relive_message_as(event, &ledger__noted__descriptor);
    ledger->count++;
    if (added)
        ledger->total += added->amount - added->fee;
    if (noted && ledger->n_notes == 3)
        relive_remove(edit, &ledger->base, "notes", 0);
    return noted ? relive_append_string(edit, &ledger->base, "notes", noted->text) : RELIVE_OK;
}

const relive_kind ledger_kind = {
    RELIVE_KIND_INIT,
    .name = "ledger",
    .state = &ledger__ledger__descriptor,
    .events = (const ProtobufCMessageDescriptor *const[]){&ledger__added__descriptor,
                                                          &ledger__noted__descriptor, NULL},
    .raw_events = (const char *const[]){"blob", NULL},
    .apply = apply,
};

uint64_t add(relive_journal *journal, const char *actor, size_t count, int64_t amount)
{
    Ledger__Added added = LEDGER__ADDED__INIT;
    added.amount = amount;
    return append_copies(journal, actor, &added.base, count);
}

void add_note(relive_journal *journal, const char *actor, const char *text)
{
    char copy[512];
    snprintf(copy, sizeof copy, "%s", text);
    Ledger__Noted noted = LEDGER__NOTED__INIT;
    noted.text = copy;
    append_copies(journal, actor, &noted.base, 1);
}

void delete_to(relive_journal *journal, const char *actor, uint64_t seq)
{
    relive_error error;
    assert_ok(relive_journal_delete(journal, actor, seq, &error));
}

void take_snapshot(relive_journal *journal, const relive_kind *kind, const char *actor)
{
    struct model model;
    struct replay_result result;
    struct buffer saved = rl_buffer(rl_system_allocator());
    struct snapshotter *snapshotter;
    relive_error error;
    assert_ok(rl_model_init(&model, kind, rl_system_allocator(), &error));
    assert_ok(rl_replay_whole(journal, &model, rl_slice_of(actor), NULL, &result, &error));
    assert_ok(rl_state_save(&model, &result.state, &saved, NULL, &error));
    assert_ok(rl_snapshotter_open(journal, &snapshotter, &error));
    struct snapshot_request request = {.name = rl_slice_of(actor),
                                       .seq = result.seq,
                                       .state_version = kind->state_version,
                                       .partial_for = result.state.partial ? model.fingerprint : 0,
                                       .keep = model.kind.snapshots_kept,
                                       .state = rl_buffer_slice(&saved),
                                       .has_latest_time = true,
                                       .latest_time = result.state.latest_time};
    struct snapshot_job *job = rl_snapshot_job_create(snapshotter, &request);
    assert_non_null(job);
    rl_snapshotter_submit(snapshotter, job, 0);
    rl_snapshotter_close(snapshotter);
    rl_state_free(&model, &result.state);
    rl_buffer_free(&saved);
}

struct outcome replay_of(relive_journal *journal, const relive_kind *kind, const char *actor,
                         const relive_replay_options *options)
{
    struct outcome outcome = {0};
    relive_replayed *replayed;
    outcome.status = relive_replay(journal, kind, actor, options, &replayed, &outcome.error);
    if (outcome.status != RELIVE_OK)
        return outcome;
    size_t size;
    const uint8_t *saved = relive_message_data(replayed->saved, &size);
    Ledger__Ledger *ledger = ledger__ledger__unpack(NULL, size, saved);
    assert_non_null(ledger);
    outcome.total = ledger->total;
    outcome.count = ledger->count;
    outcome.seq = replayed->seq;
    outcome.events = replayed->events;
    outcome.snapshot_seq = replayed->snapshot_seq;
    ledger__ledger__free_unpacked(ledger, NULL);
    relive_replayed_free(replayed);
    return outcome;
}

static void note_problem(void *context, const relive_problem *problem)
{
    struct findings *findings = context;
    size_t used = strlen(findings->text);
    findings->count++;
    snprintf(findings->text + used, sizeof findings->text - used, "%s\n", problem->text);
}

struct findings verify_with(relive_journal *journal, const relive_kind *kind)
{
    const relive_kind *kinds[] = {kind, NULL};
    struct findings findings = {0};
    relive_error error;
    relive_status status = relive_verify(journal, kinds, note_problem, &findings, &error);
    assert_status(status, findings.count ? RELIVE_DAMAGED : RELIVE_OK, &error);
    return findings;
}
