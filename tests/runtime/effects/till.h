/* A durable actor that requests effects, and a host that notes what it is offered.
 *
 * A command's text is the request. "reject", "fail" and "finish" then do so, and "then"
 * requests from relive_then. The reply is the key. Each result becomes an event, whose text is
 * "request|attempts|type|data|failure|correlation|key". */
#ifndef RELIVE_TESTS_RUNTIME_TILL_H
#define RELIVE_TESTS_RUNTIME_TILL_H

#include "tests/runtime/rig.h"

#define TILL_TASK "relive-effects"

struct offer {
    char key[RELIVE_EFFECT_KEY_BYTES];
    char request[32];
    char cause[RELIVE_ERROR_BYTES];
    uint32_t attempt;
    int64_t retry_at;
};

struct offers {
    struct offer each[512];
    size_t count;
};

struct till_world {
    struct offers offers;
    /* Runs inside `perform`, once the offer is noted. May be NULL. */
    void (*react)(relive_system *system, const relive_effect *effect);
};

extern struct till_world till;
extern const relive_kind *const till_kinds[];

/* Sets `perform`, and does not open the rig. */
void till_init(struct rig *rig);
int till_set_up(void **state);
#define TILL_TEST(test) cmocka_unit_test_setup_teardown(test, till_set_up, rig_tear_down)

/* These go to "till/1". The first runs nothing; the second waits for RELIVE_OK. */
void till_send(struct rig *rig, const char *text);
void till_request(struct rig *rig, const char *text);
/* Completes the offer with this index, with no payload. */
void till_complete(struct rig *rig, size_t offer);
/* Lets ten seconds pass, then gives the results of "till/1" without their keys, one a line. The
 * text lasts until the next call; and so below. */
const char *till_results(struct rig *rig);
const struct offers *till_list(relive_journal *journal);
size_t till_pending(struct rig *rig);

#endif
