/* A pool at "/user/pool" on the rig. Each copy notes the words that it gets, and replies with its
 * name; "fail" and "fatal" fail it, and "slow" takes 10 ms.
 *
 * A boss, plain or durable, obeys "spawn", "tell WORD", "ask WORD" and "flood WORD" (three tells),
 * and forwards any other word to the pool. */
#ifndef RELIVE_TESTS_RUNTIME_ROUTERS_POOL_H
#define RELIVE_TESTS_RUNTIME_ROUTERS_POOL_H

#include "tests/runtime/rig.h"

enum {
    MOST_COPIES = 8
};

struct pool_world {
    struct rig rig;
    /* These may be changed before the pool is spawned. */
    relive_router router;
    relive_supervision supervision;
    relive_props props;
    relive_mailbox_policy policy;

    relive_ref pool;
    char got[MOST_COPIES][256]; /* each copy's words, with a space after each */
    int starts;
    int boss_messages; /* that it obeyed or forwarded */
    int boss_replies;  /* from copies, as messages */
    int boss_answers;
};

extern struct pool_world world;

#define DURABLE_BOSS relive_to_name("boss/1")
relive_address spawn_plain_boss(void);

relive_status try_spawn_pool(relive_error *error);
void spawn_pool(relive_routing routing, uint32_t copies);
relive_address copy_at(int index);
bool is_alive(const char *path);
void stop_and_wait(relive_address actor, relive_stop_mode mode);

/* `key` may be NULL. */
relive_status try_tell(relive_address to, const char *word, const char *key, relive_error *error);
void tell(relive_address to, const char *word);
/* Each letter as a word, to the pool. */
void tell_letters(const char *letters);
/* The number of the copy that replies. */
int ask_pool(const char *word, const char *key);
/* Runs what is due, then checks and forgets the copies' words, such as "a c |b |". */
void expect_words(const char *expected);

int pool_set_up(void **state);
int pool_tear_down(void **state);
#define POOL_TEST(test) cmocka_unit_test_setup_teardown(test, pool_set_up, pool_tear_down)

#endif
