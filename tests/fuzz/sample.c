/* Making the sample store. */
#include "tests/fuzz/sample.h"

#include "modern.pb-c.h"
#include "runtime/system.h"
#include "tests/support/support.h"

#include <stdio.h>
#include <unistd.h>

enum {
    DAY_MS = 24 * 60 * 60 * 1000
};

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    relive_raw event = relive_message_raw(command);
    const Modern__Node *node = relive_message_as(command, &modern__node__descriptor);
    if (relive_message_is(command, "b"))
        return relive_reject(turn, "no");
    if (node) {
        relive_schedule_in(turn, "t", &event.base, DAY_MS, DAY_MS);
        relive_request_effect(turn, &event.base, NULL);
        relive_raw letter = relive_json("j", "[1]");
        relive_post(turn, "s/2", &letter.base);
        relive_take_snapshot(turn);
    }
    relive_reply_state(turn);
    return relive_persist(turn, node ? &node->base : &event.base);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    return relive_set_string(edit, state, "name", relive_message_type(event));
}

static const ProtobufCMessageDescriptor *const nodes[] = {&modern__node__descriptor, NULL};
static const char *const json_types[] = {"j", NULL}, *const bytes_types[] = {"b", NULL};
static const relive_kind kind = {RELIVE_KIND_INIT,
                                 .name = "s",
                                 .state = &modern__node__descriptor,
                                 .events = nodes,
                                 .raw_events = json_types,
                                 .commands = nodes,
                                 .json_commands = json_types,
                                 .bytes_commands = bytes_types,
                                 .decide = decide,
                                 .apply = apply};
const relive_kind *const sample_kinds[] = {&kind, NULL};

void fill_sample(relive_system *system, unsigned round)
{
    relive_raw node = relive_packed(&modern__node__descriptor, "\n\1n", 3);
    relive_raw json = relive_json("j", "{\"a\":1}"), bytes = relive_bytes("b", "x", 1);
    const relive_raw *commands[] = {&json, &bytes, &node};
    for (unsigned i = 0; i < COUNT_OF(commands); i++) {
        char id[32];
        snprintf(id, sizeof id, "%u.%u", round, i);
        const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .id = id};
        relive_status status = relive_ask(system, relive_to_name("s/1"), &commands[i]->base,
                                          &options, NULL, &last_error);
        require(status == (commands[i] == &bytes ? RELIVE_REJECTED : RELIVE_OK));
    }
    require_ok(relive_await_mail(system, DAY_MS / 2, &last_error));
}

const struct host *fresh_host(void)
{
    static struct manual_host manual;
    rl_manual_host_init(&manual, 1);
    manual.host.allocator = &metered;
    return &manual.host;
}

static struct scratch place;

static void remove_folder(void)
{
    scratch_remove(&place);
}

const char *sample_folder(void)
{
    if (!place.folder[0]) {
        /* Each input is a few commits, and syncing them proves nothing here. */
        if (access("/dev/shm", W_OK) == 0)
            setenv("TMPDIR", "/dev/shm", false);
        scratch_create(&place);
        atexit(remove_folder);
    }
    return place.folder;
}

static void add_plain_history(relive_journal *journal, unsigned round)
{
    relive_raw payload = relive_bytes("b", "data", 4);
    const relive_new_event event = {RELIVE_NEW_EVENT_INIT,
                                    .payload = &payload.base,
                                    .has_time = true,
                                    .time = 5,
                                    .correlation = "c",
                                    .tags = (const char *const[]){"t", NULL},
                                    .pairs = (const relive_pair[]){{"k", "v"}, {0}}};
    const relive_new_event events[] = {event, event};
    relive_append turn = {RELIVE_APPEND_INIT, .actor = "p/1", .expected_seq = RELIVE_ANY_SEQ,
                          .events = events, .event_count = COUNT_OF(events)};
    require_ok(relive_journal_append(journal, &turn, 1, &last_error));
    static const char long_state[600];
    relive_raw state = relive_bytes("b", long_state, sizeof long_state);
    require_ok(relive_snapshot_save(journal, "p/1", turn.seq, &state.base, NULL, &last_error));
    require_ok(relive_journal_delete(journal, "p/1", 1 + round, &last_error));
}

const char *sample_store(void)
{
    static bool is_made;
    sample_folder();
    if (is_made)
        return place.store;
    is_made = true;
    const relive_journal_options small = {RELIVE_JOURNAL_OPTIONS_INIT, .ring_bytes = 64 << 10};
    const relive_options options = {RELIVE_OPTIONS_INIT, .store = place.store, .workers = 1,
                                    .kinds = sample_kinds, .journal = &small};
    relive_system *system;
    require_ok(rl_system_open_on(fresh_host(), NULL, &options, &system, &last_error));
    relive_journal *journal = relive_system_journal(system);
    fill_sample(system, 0);
    add_plain_history(journal, 0);
    require_ok(relive_journal_compact(journal, NULL, &last_error));
    fill_sample(system, 1);
    add_plain_history(journal, 1);
    require_ok(relive_close(system, &last_error));
    return place.store;
}
