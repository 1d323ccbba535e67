/* One simulated run: the real runtime on one thread, and all that the simulator knows about it.
 *
 * Every message is a numbered *job*, and every run of a handler a numbered *attempt*. Payloads hold
 * only those numbers, so whatever reaches the disk or leaves an actor can be traced to its cause.
 *
 *   plan.c     draws the actors, settings and fault rates     life.c     opens, crashes and calms
 *   machine.c  the scheduler, clock and allocator             user.c     the host's calls
 *   disk.c     storage, and its faults                        actors.c   the handlers
 *   outside.c  effects and projections
 *
 * The oracle asks the runtime nothing about what is durable. ledger.c reads each commit on its way
 * to the disk, witness.c holds what is seen against that ledger, and audit.c the store at rest. */
#ifndef RELIVE_TESTS_SIMULATOR_WORLD_H
#define RELIVE_TESTS_SIMULATOR_WORLD_H

#include "base/manual_host.h"
#include "journal/memory.h"
#include "tests/simulator/tally.h"

#include <relive/relive.h>

enum {
    MAX_NODES = 12,
    SINKS = 2, /* the first nodes; they take what is projected */
    MAX_JOBS = 8192,
    LONGEST_STALL_MS = 512,
    MAX_ATTEMPTS = 32768,
    MAX_EVENTS = 24576,
    MAX_TASKS = 128,
    MAX_HELD_EFFECTS = 8,
    MAX_BATCH = 4,
    TIMER_KEYS = 2,
    TOKEN_BYTES = 10,
    LONG_EVENT_BYTES = 2500, /* two of them make a turn of several records */
};

/* ---- The plan ---- */

/* Those before PLAIN are the durable kinds. */
enum species {
    SINK,
    NAMED,
    OTHER_NAMED,
    CHILD,
    PLAIN,
};

/* Chances, in thousandths. Each seed turns many of them off. */
struct rates {
    unsigned tell, ask, post, timer, memory_timer, effect, stop, snapshot, reject, long_event;
    unsigned id, resend, blocking, trim, compact, erase, toggle_projection, unpark, mend;
    unsigned fail_handler, fail_start, fail_view, escalate;
    unsigned fail_commit, fail_reopen, fail_snapshot, fail_read, damage, cripple;
    unsigned slow_commit, slow_read, slow_handler, stall, preempt, crash, shutdown, jump;
};

struct plan {
    struct rates rates;
    unsigned actions;
    unsigned pace; /* the most steps between two of them */
    bool has_view, has_router;
    relive_options options;
    relive_journal_options journal;
    relive_kind kinds[PLAIN];
    const relive_kind *kind_list[PLAIN + 1];
    relive_props plain;
    relive_supervision supervisions[PLAIN + 1], guardian;
    relive_mailbox_policy policies[PLAIN + 1];
    relive_filter routed;
    relive_projection view, router;
    const relive_projection *projection_list[3];
};

/* ---- What has happened ---- */

struct state {
    uint64_t seq;
    uint64_t hash; /* of its events since any erasure, in order */
};

/* An actor, across its instances and the lives of the process. */
struct node {
    enum species species;
    int parent; /* -1 for a guardian */
    char name[16];
    relive_ref ref;
    bool is_alive;
    bool has_served;  /* since the faults stopped */
    bool was_damaged; /* in this life */
    bool has_new_type;
    uint32_t loads;
    uint32_t last_send, memory_timer;
    uint64_t damaged_to; /* its snapshots up to this number read as damaged */

    /* As the disk has it. */
    struct state state;
    uint64_t deleted_to, erased_to;
    uint32_t erasures;
    uint32_t timers[TIMER_KEYS];
    uint32_t last_letter, last_projected;
    uint16_t events[MAX_EVENTS];   /* by number, from 1 */
    bool has_snapshot[MAX_EVENTS]; /* the same */
    bool was_erased_at[MAX_EVENTS];
};

enum route {
    BY_SEND, /* the host's */
    BY_BLOCKING_ASK,
    BY_TELL,
    BY_ASK,
    BY_MEMORY_TIMER,
    BY_POST, /* this and the rest are durable */
    BY_TIMER,
    BY_EFFECT,
};

struct job {
    enum route route;
    int to;
    uint32_t parent;  /* the attempt that sent it; 0 for the host */
    uint32_t command; /* the first job with its id; 0 if it has none */
    uint32_t life;
    uint32_t attempt; /* the latest */
    uint32_t stored;  /* the attempt that took effect; for an id, in its first job */
    uint32_t order;   /* among durable jobs, once it is on disk */
    bool is_mending;
    bool is_accepted, is_answered, is_denied, is_dead_letter, is_settled;
    bool is_returned, was_parked;
    bool is_excused; /* its end may go unseen, as when an erasure takes it */
    bool is_absolute, is_periodic;
    unsigned key;
    int64_t due; /* on its own clock */
    relive_ref asker;
    uint32_t offers; /* an effect's last attempt */
    char effect_key[RELIVE_EFFECT_KEY_BYTES];
};

enum role {
    HANDLES,
    HEARS_RETURNED,
    HEARS_PARKED,
    TAKES_PROJECTED,
    HEARS_ANSWER,
};

struct attempt {
    enum role role;
    int node;
    uint32_t job; /* for TAKES_PROJECTED, the event */
    uint32_t load;
    struct state before, after;
    unsigned events, pledges;
    uint32_t first_event;
    bool changes_timer;
    unsigned timer_key;
    uint32_t timer; /* 0 to cancel */
    bool has_failed, is_refusal, is_stored, is_acknowledged;
};

struct event {
    int node;
    uint32_t attempt;
    uint64_t position;
    struct state after;
    bool is_routed, is_taken, was_parked;
};

struct simulated_task {
    struct world *world;
    const char *name;
    step_fn *step;
    void *context;
    int64_t stalled_until;
};

struct world {
    uint64_t seed, random, trace;
    bool is_verbose;
    struct tally *tally;
    struct plan plan;

    /* The machine. */
    struct manual_host manual;
    struct executor plain_executor;
    struct allocator allocator;
    uint64_t scatter; /* 0, or the seed that moves allocations about */
    long allocations;
    uint64_t steps;
    struct simulated_task tasks[MAX_TASKS];
    unsigned task_count;
    unsigned nesting;
    unsigned locks;            /* while one is held, nothing else may run on top of its holder */
    unsigned sending;          /* the host's calls of relive_send that are on the stack */
    unsigned snapshot_writers; /* on the stack */
    int64_t highest_wall_us, jumped_us;

    /* The disk. */
    struct memory_store *store;
    struct backend backend, *inner;

    /* The process. */
    relive_system *system; /* NULL while it opens and closes */
    relive_inbox *inbox;
    uint32_t life;
    bool has_faults, is_calm, has_crashed, has_terminated;
    bool is_old_code, is_cramped, is_damaged;
    bool is_view_running, is_router_running;
    const struct node *erasee; /* while the host erases it */
    unsigned awake;
    uint32_t held_effects[MAX_HELD_EFFECTS];
    unsigned held_count;

    uint32_t viewed; /* the highest event */
    uint32_t letters;
    uint64_t position;
    int node_count;
    uint32_t job_count, attempt_count, event_count;

    /* These count from 1, and are cleared as they are taken. */
    struct job *jobs;
    struct attempt *attempts;
    struct event *events;
    struct node *nodes;
};

/* ---- world.c ---- */

/* Runs one seed, and returns the hash of its trace. A broken promise ends the process. */
uint64_t simulate(uint64_t seed, uint64_t scatter, bool is_verbose, struct tally *tally);

unsigned below(struct world *world, unsigned bound);
bool chance(struct world *world, unsigned thousandths);
/* The same, but never while the faults are off. */
bool fault(struct world *world, unsigned thousandths);
uint64_t mix(uint64_t hash, uint64_t value);
void trace(struct world *world, const char *what, uint64_t first, uint64_t second);

#define saw(world, sight) ((world)->tally->sights[SAW_##sight]++)
#define require(world, promise, condition, ...) \
    ((world)->tally->checks[promise]++, (condition) ? (void)0 : broken(world, promise, __VA_ARGS__))
_Noreturn void broken(struct world *world, enum promise promise, const char *format, ...)
    RELIVE_PRINTF(3, 4);

uint32_t add_job(struct world *world, enum route route, int to, uint32_t parent);
uint32_t add_attempt(struct world *world, const struct attempt *attempt);
int node_named(const char *name);
relive_address address_of(const struct world *world, int node);

#define JOB_MARK "<job>"
#define ATTEMPT_MARK "<try>"
/* A mark and a number, as text. An event's is followed by its index in the turn. */
struct token {
    char text[TOKEN_BYTES + 1];
};
struct token token_for(const char *mark, uint32_t number);
/* The number of the first such token in the bytes, or 0. */
uint32_t token_in(const char *mark, struct slice bytes);
struct slice bytes_of(const relive_message *message);
struct state state_after(struct state state, uint32_t attempt, unsigned index);

static inline bool is_woken_by_name(const struct node *node)
{
    return node->species < CHILD;
}

/* ---- plan.c ---- */

void plan_draw(struct world *world);

/* ---- machine.c ---- */

void machine_init(struct world *world);
/* Runs up to so many steps, and moves the clock by no more than that long. */
void machine_run(struct world *world, unsigned steps, int64_t milliseconds);
/* From inside a step: other tasks, and the host, get on meanwhile. */
void machine_dawdle(struct world *world);
void machine_jump(struct world *world);
int64_t machine_wall_us(struct world *world);

/* ---- disk.c ---- */

struct backend *disk_open(struct world *world);
void disk_crash(struct world *world);
void disk_damage(struct world *world);
void disk_mend(struct world *world);

/* ---- actors.c ---- */

/* These fill in the callbacks. */
void actors_define_kind(struct world *world, relive_kind *kind, bool is_bulk);
void actors_define_plain(relive_props *props);
void actors_set_code(struct world *world);
relive_decider_fn actors_decide_fate;
relive_pre_restart_fn actors_keep_children;
void actors_spawn_root(struct world *world, int node);
void actors_spawn_undertaker(struct world *world);

/* ---- outside.c ---- */

void outside_define(struct world *world);
void outside_end_effect(struct world *world);
void outside_toggle_projection(struct world *world, bool is_view);

/* ---- user.c ---- */

void user_act(struct world *world);
/* Only calls that never wait. */
void user_act_quickly(struct world *world);
void user_take_answers(struct world *world);
void user_mend(struct world *world, int node);
void user_resend(struct world *world, uint32_t command);
void user_unpark(struct world *world);

/* ---- life.c ---- */

void life_run(struct world *world);

/* ---- ledger.c ---- */

/* For a commit that has reached the disk, whether or not its caller is told so. */
void ledger_commit(struct world *world, const struct commit *commit, bool is_acknowledged);
void ledger_snapshots(struct world *world, const struct snapshot_change *changes, size_t count);
/* Whether a projection may pass from one event to the other: those between are erased. */
bool ledger_has_none_between(const struct world *world, uint32_t first, uint32_t last);
bool ledger_holds(const struct world *world, int node, struct state state);

/* ---- witness.c ---- */

void witness_job(struct world *world, uint32_t number, int index);
void witness_answer(struct world *world, uint32_t number, const relive_answer *answer);
void witness_dead_letter(struct world *world, uint32_t number);
void witness_effect(struct world *world, uint32_t number, const relive_effect *effect);
void witness_recovery(struct world *world, int index, struct state state);
void witness_refusal(struct world *world, int index, relive_status status);
void witness_mailbox(struct world *world, int node);
/* Returns the ledger's number for it. */
uint32_t witness_event(struct world *world, const relive_event *seen);

/* ---- audit.c ---- */

/* False, with the reason, while any work is left. */
bool audit_is_finished(struct world *world, relive_error *why);
void audit_shutdown(struct world *world, relive_system *system);
void audit_store(struct world *world);

#endif
