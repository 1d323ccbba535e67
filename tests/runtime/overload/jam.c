/* Full mailboxes for tests. */
#include "tests/runtime/overload/jam.h"

void limit(const char *name, uint32_t capacity, relive_when_full when_full)
{
    role(name)->mailbox_capacity = capacity;
    role(name)->policy.when_full = when_full;
}

void begin_jammable(const char *subjects, const char *helpers)
{
    relive_error error;
    role("p")->rules.backoff_min_ms = role("p")->rules.backoff_max_ms = JAM_MS;
    play.rig.options.guardian = &role("p")->rules;
    open_with(subjects);
    char name[16];
    for (int size; sscanf(helpers, "%15s%n", name, &size) == 1; helpers += size) {
        spawn_on_top(name);
        if (strcmp(name, "d") == 0)
            assert_ok(relive_subscribe_dead_letters(play.rig.system, role(name)->ref, &error));
    }
    forget_notes();
}

void jam(const char *name)
{
    tell(name, "fail");
    forget_notes();
}

relive_status offer(const char *name, const char *text, relive_error *error)
{
    const relive_raw message = script(text);
    return relive_send(play.rig.inbox, address_of(name), &message.base, NULL, 0, error);
}

uint32_t expect_full(const char *name)
{
    relive_error error;
    assert_status(offer(name, "excess", &error), RELIVE_OVERLOADED, &error);
    assert_contains(error.message, "is full");
    assert_true(error.retry_after_ms > 0);
    return error.retry_after_ms;
}

unsigned fill(const char *name, const char *text)
{
    unsigned taken = 0;
    while (offer(name, text, NULL) == RELIVE_OK)
        taken++;
    return taken;
}

unsigned take_all(void)
{
    unsigned count = 0;
    rig_settle(&play.rig);
    for (relive_answer *answer; (answer = relive_inbox_take(play.rig.inbox, 0)); count++) {
        assert_string_equal(answer->error, "");
        relive_answer_free(answer);
    }
    return count;
}
