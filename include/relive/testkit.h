/* A test kit: a whole system on the caller's thread, with a fake clock and a store in memory. The
 * same calls and seed give the same run. Room: runtime.
 *
 *     relive_kit_given(kit, "account/1", RELIVE_LIST(&deposited.base));
 *     relive_kit_when(kit, "account/1", &withdraw.base, NULL);
 *     relive_kit_then_events(kit, "account/1", RELIVE_LIST(&withdrawn.base));
 *
 * It needs no test framework, and suits any. An expectation that is not met is RELIVE_FAILED, and
 * relive_kit_error then shows what was expected and what was found, as JSON. relive_kit_close
 * returns the first failure again, so none goes unnoticed.
 *
 * A kit is for one thread at a time, and not for callbacks. Actors and all other callbacks run only
 * inside its calls, and inside calls on its system that wait. Payloads are encoded before a call
 * returns; their descriptors must outlive the kit. */
#ifndef RELIVE_TESTKIT_H
#define RELIVE_TESTKIT_H

#include <relive/send.h>

#ifdef __cplusplus
extern "C++" {
#include <initializer_list>
}
#endif

RELIVE_BEGIN_DECLARATIONS

/* From relive_kit_open until relive_kit_close. */
typedef struct relive_kit relive_kit;

/* A list of payloads ends in NULL, and NULL is the empty one. This makes one. In C++ it lasts only
 * for the call that it is an argument of. */
#ifndef __cplusplus
#define RELIVE_LIST(...) ((const ProtobufCMessage *const[]){__VA_ARGS__, NULL})
#else
#define RELIVE_LIST(...) \
    (std::initializer_list<const ProtobufCMessage *>{__VA_ARGS__, nullptr}.begin())
#endif

/* For relive_kit_open. */
typedef struct relive_kit_options {
    size_t size;
    uint64_t seed; /* picks the order of work that threads would do at the same time */
    int64_t time;  /* where the wall clock starts, as relive_now gives it; 2023-11-14T22:13:20Z */
    uint32_t max_steps; /* without coming to rest; then a call gives RELIVE_TIMEOUT; 1,000,000 */
    /* Names of kinds that the kit stands in for, ending in NULL. Their actors are probes. */
    const char *const *probe_kinds;
} relive_kit_options;
#define RELIVE_KIT_OPTIONS_INIT .size = sizeof(relive_kit_options)

/* `options` are as for relive_open, but their `store` is not used. `kit_options` may be NULL. All
 * that either points to is borrowed until the kit is closed. */
RELIVE_API relive_status relive_kit_open(const relive_options *options,
                                         const relive_kit_options *kit_options, relive_kit **kit,
                                         relive_error *error);
/* Frees it. Returns the status of the first of its calls that failed. Takes NULL. */
RELIVE_API relive_status relive_kit_close(relive_kit *kit, relive_error *error);
/* Why the last call that failed did so, in full; else "". Lent until the next call. */
RELIVE_API const char *relive_kit_error(const relive_kit *kit);

/* For the rest of the API. A restart or crash replaces it; never close it. NULL if it could not be
 * opened again. */
RELIVE_API relive_system *relive_kit_system(const relive_kit *kit);

/* ---- Actions ----
 *
 * Each but relive_kit_send and relive_kit_step runs the system until it is at rest; the clock
 * stands still meanwhile. The expectations below are about what has happened since the last one
 * began. */

/* Adds to the actor's history. One that is awake replays. Expectations leave these events out. */
RELIVE_API relive_status relive_kit_given(relive_kit *kit, const char *actor,
                                          const ProtobufCMessage *const *events);
/* Sends to a durable actor's name, or to a path such as "/user/shop". `options` may be NULL. It
 * fails for a bad address or payload, and succeeds whatever the answer is. */
RELIVE_API relive_status relive_kit_when(relive_kit *kit, const char *actor,
                                         const ProtobufCMessage *command,
                                         const relive_send_options *options);
/* For work that was begun through relive_kit_system. */
RELIVE_API relive_status relive_kit_run(relive_kit *kit);

/* Moves both clocks on, and runs what falls due on the way, each thing at its time. */
RELIVE_API relive_status relive_kit_advance(relive_kit *kit, uint64_t milliseconds);
/* Moves the wall clock alone, forward or back, as an operator or a time server might. */
RELIVE_API relive_status relive_kit_jump(relive_kit *kit, int64_t milliseconds);
/* The wall clock, as relive_now gives it. */
RELIVE_API int64_t relive_kit_now(const relive_kit *kit);

/* Closes the system, lets `down_ms` pass, and opens another on the same store. */
RELIVE_API relive_status relive_kit_restart(relive_kit *kit, uint64_t down_ms);
/* The same with other options from then on, such as a later version of a kind. */
RELIVE_API relive_status relive_kit_upgrade(relive_kit *kit, const relive_options *options);
/* The same as if the process were killed now. What is not committed is lost, with all mail and
 * answers. No post_stop runs; the `release` callbacks do. */
RELIVE_API relive_status relive_kit_crash(relive_kit *kit, uint64_t down_ms);

/* Plays the host for one of the actor's effects with this request. The first gives it a result,
 * which may be NULL, and the second fails it. Unless the options have a `perform`, the kit takes
 * the system's effects from its first such call on. RELIVE_FAILED if no such effect is under way.
 */
RELIVE_API relive_status relive_kit_complete_effect(relive_kit *kit, const char *actor,
                                                    const ProtobufCMessage *request,
                                                    const ProtobufCMessage *result);
RELIVE_API relive_status relive_kit_fail_effect(relive_kit *kit, const char *actor,
                                                const ProtobufCMessage *request, const char *text);

/* For a crash in the middle: the first is relive_kit_when without running anything, and the second
 * does one piece of work, such as some turns or a commit. It is false if there was none. */
RELIVE_API relive_status relive_kit_send(relive_kit *kit, const char *actor,
                                         const ProtobufCMessage *command,
                                         const relive_send_options *options);
RELIVE_API bool relive_kit_step(relive_kit *kit);

/* The next commit fails with RELIVE_UNKNOWN, and is in the store afterwards or not. No action. */
RELIVE_API relive_status relive_kit_fail_commit(relive_kit *kit, bool is_stored);

/* ---- Expectations ----
 *
 * Each first runs the system until it is at rest. Payloads are equal if their types and their JSON
 * are: spacing does not count, and the order of an object's members does. */

/* The actor has stored exactly these, in this order. */
RELIVE_API relive_status relive_kit_then_events(relive_kit *kit, const char *actor,
                                                const ProtobufCMessage *const *events);
/* These three are about the last command, however long ago it was sent. It was answered RELIVE_OK
 * with this reply, or with NULL, without one... */
RELIVE_API relive_status relive_kit_then_reply(relive_kit *kit, const ProtobufCMessage *reply);
/* ...or it was rejected, with a text that contains `text` unless that is NULL... */
RELIVE_API relive_status relive_kit_then_rejected(relive_kit *kit, const char *text);
/* ...or the same for any status, whatever the reply. */
RELIVE_API relive_status relive_kit_then_status(relive_kit *kit, relive_status status,
                                                const char *text);
/* Its answer, lent until the next command, restart or crash; NULL if none has come. */
RELIVE_API const relive_answer *relive_kit_answer(relive_kit *kit);

/* The actor's state is this; for a struct of your own, as `save` gives it. */
RELIVE_API relive_status relive_kit_then_state(relive_kit *kit, const char *actor,
                                               const ProtobufCMessage *state);
/* Replay gives the state that the actor has in memory, both from its newest snapshot and from its
 * first event. With NULL, for every actor that is awake. A struct of your own is compared as `save`
 * gives it, and without `save` byte for byte, which is RELIVE_INVALID if it has a `release`. */
RELIVE_API relive_status relive_kit_check_replay(relive_kit *kit, const char *actor);

/* The actor has a durable timer with this key and message, due in so long. With a NULL message, it
 * has none with this key. */
RELIVE_API relive_status relive_kit_then_timer(relive_kit *kit, const char *actor, const char *key,
                                               const ProtobufCMessage *message, uint64_t in_ms);

/* The actor has an unfinished effect with this request; or with NULL, none at all. */
RELIVE_API relive_status relive_kit_then_effect(relive_kit *kit, const char *actor,
                                                const ProtobufCMessage *request);

/* ---- Probes: actors that take any message, and answer RELIVE_OK ---- */

/* The plain probe at "/user/name", which is spawned if need be: again after a restart or crash. */
RELIVE_API relive_status relive_kit_probe(relive_kit *kit, const char *name, relive_ref *probe);
/* The probe has received exactly these, in this order. It is a plain probe's name, or that of an
 * actor of a probe kind, such as "mailer/7", where a message counts once its turn is committed. */
RELIVE_API relive_status relive_kit_then_received(relive_kit *kit, const char *probe,
                                                  const ProtobufCMessage *const *messages);

RELIVE_END_DECLARATIONS
#endif
