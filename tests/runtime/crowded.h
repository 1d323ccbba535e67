/* A rig on a real store with the least disk budget, which a test can fill. */
#ifndef RELIVE_TESTS_RUNTIME_CROWDED_H
#define RELIVE_TESTS_RUNTIME_CROWDED_H

#include "runtime/system.h"
#include "tests/runtime/rig.h"

/* As rig_open. The caller closes the rig, and then removes the scratch folder. */
static inline void crowded_open(struct rig *rig, const relive_kind *const *kinds,
                                struct scratch *scratch)
{
    static const relive_journal_options least = {RELIVE_JOURNAL_OPTIONS_INIT, .max_bytes = 2 << 20};
    relive_error error;
    scratch_create(scratch);
    rig->options.store = scratch->store;
    rig->options.journal = &least;
    rig->options.kinds = kinds;
    assert_ok(rl_system_open_on(&rig->manual.host, NULL, &rig->options, &rig->system, &error));
    assert_ok(relive_inbox_open(rig->system, &rig->inbox, &error));
}

static inline void crowded_fill(struct rig *rig)
{
    static const char bytes[20000];
    const relive_raw payload = relive_bytes("ballast", bytes, sizeof bytes);
    const relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &payload.base};
    relive_append turn = {RELIVE_APPEND_INIT, .actor = "ballast/1", .expected_seq = RELIVE_ANY_SEQ,
                          .events = &event, .event_count = 1};
    relive_error error;
    while (relive_journal_append(relive_system_journal(rig->system), &turn, 1, &error) == RELIVE_OK)
        continue;
    assert_contains(error.message, "max_bytes");
}

static inline void crowded_empty(struct rig *rig)
{
    relive_error error;
    assert_ok(
        relive_journal_delete(relive_system_journal(rig->system), "ballast/1", UINT64_MAX, &error));
    rl_manual_host_advance(&rig->manual, 60000);
}

#endif
