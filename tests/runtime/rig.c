/* A system on one thread. */
#include "tests/runtime/rig.h"

#include "runtime/system.h"

#include <stdio.h>
#include <string.h>

static void keep_entry(void *context, const relive_log_entry *entry)
{
    struct rig *rig = context;
    size_t used = strlen(rig->log);
    snprintf(rig->log + used, sizeof rig->log - used, "%s\n", entry->text);
    rig->log_entries++;
}

void rig_init(struct rig *rig, uint64_t seed)
{
    memset(rig, 0, sizeof *rig);
    rl_manual_host_init(&rig->manual, seed);
    faulty_allocator_init(&rig->memory);
    rig->manual.host.allocator = &rig->memory.allocator;
    rig->options =
        (relive_options){RELIVE_OPTIONS_INIT, .workers = 2, .log = keep_entry, .log_context = rig};
}

void rig_open(struct rig *rig, const relive_kind *const *kinds)
{
    relive_error error;
    struct backend *backend = NULL;
    if (kinds && !rig->store)
        assert_non_null(rig->store = rl_memory_store_create(&rig->manual.host));
    if (kinds)
        assert_ok(rl_memory_open(rig->store, RELIVE_CREATE, &backend, &error));
    rig->options.kinds = kinds;
    assert_ok(rl_system_open_on(&rig->manual.host, backend, &rig->options, &rig->system, &error));
    assert_ok(relive_inbox_open(rig->system, &rig->inbox, &error));
}

void rig_close(struct rig *rig)
{
    rig->manual.paused = NULL;
    relive_shutdown(rig->system, 1000, NULL);
    rig_settle(rig);
    relive_counts counts = rig_counts(rig);
    relive_inbox_close(rig->inbox);
    relive_close(rig->system, NULL);
    rig->system = NULL;
    rig->inbox = NULL;
    assert_int_equal(counts.sent, counts.handled + counts.refused + counts.dead_letters);
    assert_int_equal(counts.actors, 0);
}

void rig_reopen(struct rig *rig, const relive_kind *const *kinds)
{
    rig_close(rig);
    rig_open(rig, kinds);
}

void rig_free(struct rig *rig)
{
    if (rig->system)
        rig_close(rig);
    if (rig->store)
        rl_memory_store_free(rig->store);
    assert_int_equal(atomic_load(&rig->memory.live), 0);
}

void rig_settle(struct rig *rig)
{
    rl_manual_host_settle(&rig->manual);
}

relive_counts rig_counts(struct rig *rig)
{
    relive_error error;
    relive_counts counts = {RELIVE_COUNTS_INIT};
    assert_ok(relive_count(rig->system, &counts, &error));
    return counts;
}

void rig_send(struct rig *rig, relive_address to, const ProtobufCMessage *message, const char *id,
              uint64_t tag)
{
    relive_error error;
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .id = id};
    assert_ok(relive_send(rig->inbox, to, message, &options, tag, &error));
}

relive_answer *rig_take(struct rig *rig, relive_status status)
{
    rig_settle(rig);
    relive_answer *answer = relive_inbox_take(rig->inbox, 0);
    assert_non_null(answer);
    relive_error error;
    snprintf(error.message, sizeof error.message, "%s", answer->error);
    assert_status(answer->status, status, &error);
    return answer;
}

void rig_expect_silence(struct rig *rig)
{
    rig_settle(rig);
    assert_null(relive_inbox_take(rig->inbox, 0));
}

int rig_set_up(void **state)
{
    struct rig *rig = malloc(sizeof *rig);
    assert_non_null(rig);
    rig_init(rig, 1);
    *state = rig;
    return 0;
}

int rig_tear_down(void **state)
{
    rig_free(*state);
    free(*state);
    return 0;
}
