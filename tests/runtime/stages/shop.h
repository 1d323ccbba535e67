/* A stage for tests, on the rig. A job is a name and then words, such as "a k=1 p=5 reject":
 *
 *   k=KEY  g=GROUP  p=PRIORITY   its traits        odd, long   `describe` refuses it, or overdoes
 * it reject, unhandled            that verdict      fail, fatal  fail while `failures_left` lasts
 *   pass    forward to the stage's `next`          name    forward to a durable name
 *   quit    the performer stops                    slow    it takes 10 ms
 *   keep    try to defer and to stash it           convert forward it as the job "result"
 *
 * Before any of that, a performer replies with the job's name. */
#ifndef RELIVE_TESTS_RUNTIME_STAGES_SHOP_H
#define RELIVE_TESTS_RUNTIME_STAGES_SHOP_H

#include "runtime/core/meter.h"
#include "tests/runtime/rig.h"

#include <string.h>

enum {
    STALL_MS = 100,
    NOTES_BYTES = 2048
};

/* Each test starts it afresh. */
struct shop {
    struct rig *rig;
    /* Settings, for shop_spawn. A performer that fails is back after STALL_MS. */
    relive_stage stage;
    relive_props performer;
    relive_mailbox_policy policy;
    relive_supervision supervision;
    relive_ref ref; /* of the stage that was spawned last */

    int failures_left;
    int starts, stops;
    bool fails_to_start;
    relive_ref last_sender;
    char batches[NOTES_BYTES]; /* "a b|c|" */
    char heard[NOTES_BYTES];   /* by the listeners: "a b " */
};

extern struct shop shop;

/* With the rig, which it does not open. */
void shop_init(struct rig *rig);
int shop_set_up(void **state);
#define SHOP_TEST(test) cmocka_unit_test_setup_teardown(test, shop_set_up, rig_tear_down)

/* Opens the rig if need be. `next` is the argument of the stage. */
relive_status shop_try_spawn(const char *name, relive_ref next, relive_error *error);
relive_ref shop_spawn(const char *name, relive_ref next);
/* The stage "/user/shop", started. */
void shop_open(void);
/* An actor that notes the first word of each message in `heard`. */
relive_ref shop_listener(void);
relive_ref shop_performer(const char *stage, int number);
/* The stage's first performer takes nothing for STALL_MS. */
void shop_stall(const char *stage);

relive_raw job(const char *text);
/* These only queue. The answers to the first two go to the rig's inbox. */
relive_status offer(const char *text, relive_error *error);
void submit(const char *text);
void tell_from(relive_ref sender, const char *text);
void advance(int64_t milliseconds);

/* Each runs what is due, and forgets what it has looked at. `text` is the whole reply, or part of
 * the error. */
void expect_answer(relive_status status, const char *text);
void expect_answers(int count, relive_status status);
#define expect_batches(text) assert_string_equal(take_notes(shop.batches), text)
#define expect_heard(text) assert_string_equal(take_notes(shop.heard), text)
const char *take_notes(char *notes);

/* Of the stage that was spawned last, while it lives. */
struct meter *shop_meter(void);
uint64_t shop_depth(void);

#endif
