/* The kinds of notes, and finding out where their actors are. */
#include "tests/postgres/notes.h"

#include <stdio.h>
#include <unistd.h>

static relive_status store(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    relive_raw given = relive_message_raw(command);
    relive_raw event = relive_bytes("added", given.data, given.size);
    return relive_persist(turn, &event.base);
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    const char *type = relive_message_type(command);
    relive_raw given = relive_message_raw(command);
    if (strcmp(type, "poison") == 0)
        return RELIVE_FAILED;
    if (strcmp(type, "call") == 0)
        return relive_request_effect(turn, &given.base, NULL);
    if (strcmp(type, "send") != 0)
        return store(turn, state, command);
    char to[64];
    snprintf(to, sizeof to, "%.*s", (int)given.size, (const char *)given.data);
    relive_raw poison = relive_bytes("poison", NULL, 0);
    return relive_post(turn, to, &poison.base);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)event;
    ++*(uint64_t *)state;
    return RELIVE_OK;
}

static relive_status save(relive_edit *edit, const void *state)
{
    relive_raw count = relive_bytes("count", state, sizeof(uint64_t));
    return relive_save_as(edit, &count.base);
}

static relive_status load(relive_edit *edit, void *state, const relive_message *snapshot)
{
    (void)edit;
    memcpy(state, relive_message_raw(snapshot).data, sizeof(uint64_t));
    return RELIVE_OK;
}

static const char *const events[] = {"added", NULL};

#define COUNTING                                                                            \
    RELIVE_KIND_INIT, .raw_events = events, .state_size = sizeof(uint64_t), .apply = apply, \
                      .save = save, .load = load

const relive_kind note_kind = {COUNTING, .name = "note", .decide = decide};
static const relive_kind copy_kind = {COUNTING, .name = "copy", .decide = store};
static const relive_kind slip_kind = {
    COUNTING,     .name = "slip", .decide = decide, .snapshot_every = 1, .snapshots_kept = 1,
    .trims = true};

int notes_set_up(void **state)
{
    static const relive_kind *const kinds[] = {&note_kind, &copy_kind, &slip_kind, NULL};
    nodes_set_up(state);
    ((struct nodes *)*state)->options.kinds = kinds;
    return 0;
}

void notes_pause(time_t began, const char *awaited)
{
    if (time(NULL) - began > NODES_PATIENCE_MS / 1000)
        fail_msg("waited in vain for %s", awaited);
    usleep(5000);
}

relive_journal *notes_journal(const struct nodes *nodes, size_t node)
{
    return relive_system_journal(nodes->systems[node]);
}

static bool is_open_on(const struct nodes *nodes, size_t node, const char *name)
{
    return nodes->systems[node] && (rl_cluster_open_shards(nodes_cluster(nodes, node)) &
                                    rl_shard_bit(rl_shard_of_name(rl_slice_of(name))));
}

struct account_name notes_name_on(const struct nodes *nodes, size_t node, const char *kind,
                                  size_t index)
{
    assert_true(rl_cluster_open_shards(nodes_cluster(nodes, node)) != 0);
    for (unsigned number = 0;; number++) {
        struct account_name name;
        snprintf(name.text, sizeof name.text, "%s/%u", kind, number);
        if (is_open_on(nodes, node, name.text) && index-- == 0)
            return name;
    }
}

size_t notes_holder(const struct nodes *nodes, const char *name)
{
    size_t node = 0;
    while (node < MAX_NODES && !is_open_on(nodes, node, name))
        node++;
    assert_true(node < MAX_NODES);
    return node;
}

void notes_raise_epochs(const struct nodes *nodes)
{
    test_database_sql(
        &nodes->database,
        "SELECT FROM shards ORDER BY shard FOR UPDATE; UPDATE shards SET epoch = epoch + 1");
}

void notes_ask(relive_system *system, const char *actor, const char *type, const char *text)
{
    relive_error error;
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .timeout_ms = NODES_PATIENCE_MS};
    relive_raw command = relive_bytes(type, text, strlen(text));
    assert_ok(relive_ask(system, relive_to_name(actor), &command.base, &options, NULL, &error));
}

relive_head notes_head(relive_system *system, const char *actor)
{
    relive_error error;
    relive_head head;
    assert_ok(relive_journal_head(relive_system_journal(system), actor, &head, &error));
    return head;
}
