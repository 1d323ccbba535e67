/* What the tests of retention share. */
#include "tests/runtime/retention/mortal.h"

#include "journal/writer.h"
#include "recovery/offsets.h"

#include <stdio.h>

char mortal_returned[RELIVE_ERROR_BYTES];

static relive_status (*decide_as_tally)(relive_turn *, const void *, const relive_message *);

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    const relive_returned *returned = relive_turn_returned(turn);
    if (returned) {
        snprintf(mortal_returned, sizeof mortal_returned, "%s", returned->text);
        return RELIVE_OK;
    }
    const char *words = relive_message_text(command);
    relive_raw add = relive_bytes("words", "add 1", strlen("add 1"));
    if (strcmp(words, "post") == 0)
        return relive_post(turn, "tally/1", &add.base);
    if (strcmp(words, "tick") == 0)
        return relive_set_transient_timer(turn, "tick", &add.base, HOUR_MS, HOUR_MS);
    return decide_as_tally(turn, state, command);
}

int mortal_set_up(void **state)
{
    rig_set_up(state);
    tally_init();
    decide_as_tally = tally.kind.decide;
    tally.kind.decide = decide;
    mortal_returned[0] = '\0';
    return 0;
}

long mortal_ask(struct rig *rig, const char *words, const char *id, relive_status status)
{
    tally_send(rig, words, id);
    return tally_take(rig, status);
}

void mortal_ask_other(struct rig *rig, int number, const char *words)
{
    char name[32];
    snprintf(name, sizeof name, "tally/%d", number);
    relive_raw command = relive_bytes("words", words, strlen(words));
    rig_send(rig, relive_to_name(name), &command.base, NULL, 0);
}

void mortal_pass(struct rig *rig, int64_t milliseconds)
{
    rl_manual_host_advance(&rig->manual, milliseconds);
}

relive_head mortal_head(struct rig *rig)
{
    relive_error error;
    relive_head head;
    assert_ok(relive_journal_head(relive_system_journal(rig->system), "tally/1", &head, &error));
    return head;
}

relive_journal_info mortal_info(struct rig *rig)
{
    relive_error error;
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    assert_ok(relive_journal_describe(relive_system_journal(rig->system), &info, &error));
    return info;
}

static relive_status count_entry(void *count, const struct agenda_entry *entry, relive_error *error)
{
    (void)entry;
    (void)error;
    ++*(size_t *)count;
    return RELIVE_OK;
}

size_t mortal_expiries(struct rig *rig)
{
    relive_error error;
    size_t count = 0;
    const struct agenda_scan scan = {.order = AGENDA_BY_KEY, .key.list = LIST_EXPIRIES};
    assert_ok(
        rl_agenda_walk(relive_system_journal(rig->system), scan, count_entry, &count, &error));
    return count;
}

void mortal_compact(struct rig *rig)
{
    relive_error error;
    relive_journal *journal = relive_system_journal(rig->system);
    assert_ok(relive_journal_compact(journal, NULL, &error));
    assert_ok(relive_verify(journal, tally.kinds, NULL, NULL, &error));
    tally_open(rig);
}

static void ignore_completion(struct submission *first, const char *cause)
{
    (void)first;
    (void)cause;
}

void mortal_project_to(struct rig *rig, uint64_t position)
{
    relive_error error;
    struct draft draft = rl_draft(rl_system_allocator());
    draft.flags = RECORD_SYSTEM;
    const struct offset offset = {
        .name = "slow", .bookmark.position = position, .state = 1, .error = ""};
    assert_ok(rl_offset_put(&draft, &offset, &error));
    struct submission submission = {.complete = ignore_completion};
    rl_writer_submit(rl_journal_writer(relive_system_journal(rig->system)),
                     &(struct turn_request){.draft = &draft}, &submission);
    rig_settle(rig);
    rl_draft_free(&draft);
    assert_int_equal(submission.status, RELIVE_OK);
}
