/* What the crowd's actors do. */
#include "tests/runtime/core/crowd.h"

#include <string.h>

struct context {
    struct life *life;
    bool has_started;
};

static const char *const names[2][DURABLE_NAMES] = {
    {"child/0", "child/1", "child/2", "child/3", "child/4", "child/5"},
    {"woken/0", "woken/1", "woken/2", "woken/3", "woken/4", "woken/5"},
};

void crowd_require(struct crowd *crowd, bool holds, const char *rule)
{
    const char *none = NULL;
    if (!holds)
        atomic_compare_exchange_strong(&crowd->broken_rule, &none, rule);
}

const char *crowd_woken_name(uint64_t *seed)
{
    return names[1][random_below(seed, DURABLE_NAMES)];
}

relive_ref crowd_pick_ref(struct crowd *crowd, uint64_t *seed)
{
    /* Relaxed, so that the test adds no ordering that could hide a race in the library. A reference
     * is a number, and whoever got it may use it. */
    return (relive_ref){atomic_load_explicit(&crowd->known[random_below(seed, KNOWN_ACTORS)],
                                             memory_order_relaxed)};
}

relive_address crowd_pick(struct crowd *crowd, uint64_t *seed)
{
    return random_below(seed, 5) ? relive_to(crowd_pick_ref(crowd, seed))
                                 : relive_to_name(crowd_woken_name(seed));
}

/* Spawning leaves half of the lives to the names that wake. */
static struct life *new_life(struct crowd *crowd)
{
    size_t index = atomic_fetch_add_explicit(&crowd->life_count, 1, memory_order_relaxed);
    if (index >= MAX_LIVES)
        abort();
    crowd->lives[index].seed = crowd->seed * MAX_LIVES + index;
    return &crowd->lives[index];
}

static size_t name_index(const relive_turn *turn)
{
    return (size_t)(strchr(relive_name(turn), '/')[1] - '0');
}

static struct life *life_of(relive_turn *turn)
{
    struct crowd *crowd = relive_host(turn);
    if (relive_argument(turn))
        return relive_argument(turn);
    struct life **life = &crowd->woken[name_index(turn)];
    if (!*life || atomic_load(&(*life)->ref) != relive_self(turn).id)
        *life = new_life(crowd);
    return *life;
}

static bool has_energy(struct crowd *crowd)
{
    if (atomic_fetch_sub_explicit(&crowd->energy, 1, memory_order_relaxed) > 0)
        return true;
    atomic_fetch_add_explicit(&crowd->energy, 1, memory_order_relaxed);
    return false;
}

static relive_receive_fn receive;

static void meddle(relive_turn *turn, struct life *life)
{
    struct crowd *crowd = relive_host(turn);
    uint64_t *seed = &life->seed;
    const relive_raw message = relive_bytes("deed", "", 0);
    const relive_send_options brief = {RELIVE_SEND_OPTIONS_INIT, .timeout_ms = 3};
    relive_ref found;
    uint64_t deed = random_below(seed, 100);
    if (deed < 30)
        relive_turn_tell(turn, crowd_pick(crowd, seed), &message.base, NULL);
    else if (deed < 45 &&
             relive_turn_ask(turn, crowd_pick(crowd, seed), &message.base, &brief, 0) == RELIVE_OK)
        atomic_fetch_add_explicit(&life->open_asks, 1, memory_order_relaxed);
    else if (deed < 60)
        crowd_spawn(crowd, turn, seed);
    else if (deed < 61 && random_below(seed, 2))
        relive_turn_stop(turn, relive_to(relive_self(turn)), RELIVE_STOP_NOW);
    else if (deed < 62)
        relive_turn_stop(turn, crowd_pick(crowd, seed),
                         (relive_stop_mode)(RELIVE_STOP_NOW + random_below(seed, 3)));
    else if (deed < 63)
        relive_stop_children(turn);
    else if (deed < 72)
        relive_watch(turn, crowd_pick_ref(crowd, seed), deed % 2 ? &message.base : NULL);
    else if (deed < 76)
        relive_unwatch(turn, crowd_pick_ref(crowd, seed));
    else if (deed < 82)
        relive_set_transient_timer(turn, deed % 2 ? "t" : "u", &message.base, deed % 3,
                                   deed == 80 ? 7 : 0);
    else if (deed < 85)
        relive_cancel_transient_timer(turn, "u");
    else if (deed < 87)
        relive_set_receive_timeout(turn, deed % 2 * 9);
    else if (deed < 91)
        relive_turn_fulfil(turn,
                           (relive_promise){atomic_load_explicit(&crowd->promises[deed % PROMISES],
                                                                 memory_order_relaxed)},
                           &message.base, NULL);
    else if (deed < 96)
        relive_unstash_all(turn);
    else if (deed < 98)
        relive_turn_find(turn, "../child/1/..", &found);
    else
        relive_become(turn, receive);
}

static struct life *enter(relive_turn *turn, struct context *context)
{
    if (!context->life)
        context->life = life_of(turn);
    crowd_require(
        relive_host(turn),
        !atomic_exchange_explicit(&context->life->is_in_callback, true, memory_order_relaxed),
        "one actor's callbacks never run at the same time");
    return context->life;
}

static relive_status leave(struct life *life, relive_status status)
{
    atomic_store_explicit(&life->is_in_callback, false, memory_order_relaxed);
    return status;
}

/* A few deeds, and now and then a failure. */
static relive_status act(relive_turn *turn, struct life *life)
{
    if (!has_energy(relive_host(turn)))
        return RELIVE_OK;
    for (uint64_t deeds = random_below(&life->seed, 4); deeds; deeds--)
        meddle(turn, life);
    return random_below(&life->seed, 12) ? RELIVE_OK : relive_fail(turn, 1, "by chance");
}

static relive_status dispose(relive_turn *turn, struct life *life)
{
    struct crowd *crowd = relive_host(turn);
    const relive_raw reply = relive_bytes("deed", "", 0);
    relive_promise promise;
    uint64_t way = has_energy(crowd) ? random_below(&life->seed, 20) : UINT64_MAX;
    if (way == 0)
        return relive_reject(turn, "by chance");
    if (way == 1)
        return relive_unhandled(turn);
    if (way == 2)
        return relive_stash(turn);
    if (way == 3 && relive_defer(turn, &promise) == RELIVE_OK)
        atomic_store_explicit(&crowd->promises[promise.id % PROMISES], promise.id,
                              memory_order_relaxed);
    else if (way < 6)
        relive_forward(turn, crowd_pick(crowd, &life->seed));
    else if (way < 12)
        return relive_reply(turn, &reply.base);
    return RELIVE_OK;
}

static relive_status receive(relive_turn *turn, void *state, const relive_message *message)
{
    struct crowd *crowd = relive_host(turn);
    struct life *life = enter(turn, state);
    crowd_require(crowd, life->instances == 1, "only an instance that has started gets mail");
    if (relive_turn_answer(turn)) {
        crowd_require(crowd,
                      atomic_fetch_sub_explicit(&life->open_asks, 1, memory_order_relaxed) > 0,
                      "an ask has one answer");
        return leave(life, act(turn, life));
    }
    if (relive_message_is(message, "numbered")) {
        struct numbered got;
        memcpy(&got, relive_message_data(message, NULL), sizeof got);
        crowd_require(crowd, got.number > life->last_number[got.driver],
                      "order holds for each sender and receiver");
        life->last_number[got.driver] = got.number;
        return leave(life, act(turn, life));
    }
    relive_ref ended = relive_turn_terminated(turn);
    const relive_raw probe = relive_bytes("deed", "", 0);
    crowd_require(crowd,
                  !ended.id || relive_tell(crowd->system, relive_to(ended), &probe.base, NULL,
                                           NULL) != RELIVE_OK,
                  "a notice is of an actor that has stopped");
    relive_status status = act(turn, life);
    return leave(life, status == RELIVE_OK ? dispose(turn, life) : status);
}

static relive_status receive_bulk(void *state, const relive_item *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        receive(items[i].turn, state, items[i].message);
    return RELIVE_OK;
}

/* How many events the actor should have, which is checked against its state. */
static int *events_of(relive_turn *turn, const void *state)
{
    struct crowd *crowd = relive_host(turn);
    int *events = &crowd->events[!relive_argument(turn)][name_index(turn)];
    crowd_require(crowd, crowd->has_faults || *(const int *)state == *events,
                  "a durable actor has each event once, and none of a failed turn");
    return events;
}

static relive_status persist_and_receive(relive_turn *turn, const relive_message *command)
{
    const relive_raw event = relive_bytes("added", "", 0);
    relive_status status = relive_persist(turn, &event.base);
    /* Even if that has failed the turn, an answer is to be counted. */
    relive_status handled = receive(turn, relive_context(turn), command);
    return status == RELIVE_OK ? handled : status;
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    int *events = events_of(turn, state);
    relive_status status = persist_and_receive(turn, command);
    *events += status == RELIVE_OK;
    return status;
}

static relive_status decide_bulk(const void *state, const relive_item *items, size_t count)
{
    int *events = events_of(items[0].turn, state), added = 0;
    bool has_failed = false;
    for (size_t i = 0; i < count; i++) {
        relive_status status = persist_and_receive(items[i].turn, items[i].message);
        added += status == RELIVE_OK;
        has_failed |= status == RELIVE_FAILED;
    }
    *events += has_failed ? 0 : added;
    return RELIVE_OK;
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)event;
    ++*(int *)state;
    return RELIVE_OK;
}

static relive_status start(relive_turn *turn, void *state)
{
    struct crowd *crowd = relive_host(turn);
    struct context *context = state;
    struct life *life = enter(turn, context);
    crowd_require(crowd, life->instances == 0, "an instance leaves before the next starts");
    crowd_require(crowd, !life->has_restart_hooks || !life->stops, "a stop is final");
    atomic_store_explicit(&life->ref, relive_self(turn).id, memory_order_relaxed);
    atomic_store_explicit(&crowd->known[random_below(&life->seed, KNOWN_ACTORS)],
                          relive_self(turn).id, memory_order_relaxed);
    relive_status status = act(turn, life);
    context->has_started = status == RELIVE_OK;
    life->instances += context->has_started;
    return leave(life, status);
}

static relive_status end_instance(relive_turn *turn, struct context *context, int stops)
{
    struct life *life = enter(turn, context);
    crowd_require(relive_host(turn), context->has_started && life->instances-- == 1,
                  "each instance that has started leaves once");
    life->stops += stops;
    return leave(life, act(turn, life));
}

static relive_status post_stop(relive_turn *turn, void *context)
{
    return end_instance(turn, context, 1);
}

static relive_status pre_restart(relive_turn *turn, void *context, const relive_failure *failure,
                                 const relive_message *message)
{
    (void)message;
    crowd_require(relive_host(turn), failure->path[0] == '/', "a restart has a cause");
    return end_instance(turn, context, 0);
}

static relive_directive decide_by_chance(relive_turn *turn, void *context, relive_ref child,
                                         const relive_failure *failure)
{
    static const relive_directive directives[] = {RELIVE_RESUME,  RELIVE_RESUME,  RELIVE_RESTART,
                                                  RELIVE_RESTART, RELIVE_RESTART, RELIVE_STOP,
                                                  RELIVE_ESCALATE};
    (void)child;
    (void)failure;
    struct life *life = enter(turn, context);
    relive_directive directive = directives[random_below(&life->seed, COUNT_OF(directives))];
    leave(life, act(turn, life));
    return directive;
}

static const relive_supervision strategies[] = {
    {RELIVE_SUPERVISION_INIT},
    {RELIVE_SUPERVISION_INIT, .decider = decide_by_chance},
    {RELIVE_SUPERVISION_INIT, .decider = decide_by_chance, .all_for_one = true, .max_restarts = 4},
    {RELIVE_SUPERVISION_INIT, .backoff_min_ms = 1, .backoff_max_ms = 4,
     .backoff_jitter_percent = 50},
};

#define CROWD_KIND                                                                                \
    RELIVE_KIND_INIT, .state_size = sizeof(int), .raw_events = event_types, .decide = decide,     \
                      .apply = apply, .context_size = sizeof(struct context), .pre_start = start, \
                      .post_stop = post_stop

static const char *const event_types[] = {"added", NULL};
static const relive_kind spawned = {CROWD_KIND, .name = "child", .spawned = true,
                                    .pre_restart = pre_restart, .supervision = &strategies[1]};
static const relive_kind woken = {CROWD_KIND, .name = "woken", .supervision = &strategies[2]};

const relive_dispatcher *const *crowd_dispatchers(const struct crowd *crowd)
{
    static const relive_dispatcher pool = {RELIVE_DISPATCHER_INIT, .name = "pool", .threads = 2},
                                   group = {RELIVE_DISPATCHER_INIT, .name = "group"},
                                   own = {RELIVE_DISPATCHER_INIT, .name = "own", .threads = 4,
                                          .thread_per_actor = true};
    static const relive_dispatcher *const all[] = {&pool, &group, &own, NULL};
    return crowd->seed % 3 == 1 ? NULL : all;
}

static const char *pick_dispatcher(const struct crowd *crowd, uint64_t *seed)
{
    const relive_dispatcher *const *all = crowd_dispatchers(crowd);
    const relive_dispatcher *picked = all ? all[random_below(seed, 4)] : NULL;
    return picked ? picked->name : NULL;
}

static relive_mailbox_policy pick_policy(relive_ref other, uint64_t *seed)
{
    /* Holding has the most ways to go wrong, so it comes up twice. */
    uint64_t way = random_below(seed, RELIVE_REDIRECT + 2);
    relive_mailbox_policy policy = {RELIVE_MAILBOX_POLICY_INIT,
                                    .when_full = way > RELIVE_REDIRECT ? RELIVE_HOLD
                                                                       : (relive_when_full)way};
    policy.max_bytes = random_below(seed, 3) ? 0 : 2 * sizeof(struct numbered);
    policy.time_to_live_ms = random_below(seed, 3) ? 0 : 2;
    policy.target_wait_ms = random_below(seed, 3) ? 0 : 1;
    if (policy.when_full == RELIVE_HOLD)
        policy.hold_timeout_ms = 2;
    if (policy.when_full == RELIVE_REDIRECT && other.id)
        policy.redirect_to = other;
    else if (policy.when_full == RELIVE_REDIRECT)
        policy.redirect_path = "/durable/woken/0";
    return policy;
}

const relive_kind *const *crowd_kinds(struct crowd *crowd)
{
    uint64_t seed = crowd->seed;
    relive_kind *kinds[] = {&crowd->spawned_kind, &crowd->woken_kind};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        relive_kind *kind = kinds[i];
        *kind = i ? woken : spawned;
        crowd->kinds[i] = kind;
        crowd->kind_policies[i] = pick_policy((relive_ref){0}, &seed);
        kind->mailbox_policy = &crowd->kind_policies[i];
        kind->mailbox_capacity = random_below(&seed, 3) ? 3 : 0;
        kind->dispatcher = pick_dispatcher(crowd, &seed);
        if (random_below(&seed, 2)) {
            kind->decide = NULL;
            kind->decide_bulk = decide_bulk;
        }
    }
    return crowd->kinds;
}

const relive_supervision *crowd_guardian(void)
{
    return &strategies[3];
}

void crowd_spawn(struct crowd *crowd, relive_turn *turn, uint64_t *seed)
{
    if (atomic_load_explicit(&crowd->life_count, memory_order_relaxed) >= MAX_LIVES / 2)
        return;
    struct life *life = new_life(crowd);
    uint64_t sort = random_below(seed, 4);
    life->has_restart_hooks = sort < 2;
    relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .argument = life,
                                    .name = random_below(seed, 3) ? NULL : "named"};
    relive_props props = {RELIVE_PROPS_INIT,
                          .receive = receive,
                          .state_size = sizeof(struct context),
                          .pre_start = start,
                          .post_stop = post_stop,
                          .pre_restart = life->has_restart_hooks ? pre_restart : NULL,
                          .supervision = &strategies[random_below(seed, COUNT_OF(strategies))],
                          .mailbox_capacity = sort == 1 ? 0 : 1 + (uint32_t)random_below(seed, 4),
                          .stash_capacity = 3};
    const relive_mailbox_policy policy = pick_policy(crowd_pick_ref(crowd, seed), seed);
    props.mailbox_policy = &policy;
    props.dispatcher = pick_dispatcher(crowd, seed);
    if (!random_below(seed, 3)) {
        props.receive = NULL;
        props.receive_bulk = receive_bulk;
    }
    if (sort == 0) {
        props = (relive_props){RELIVE_PROPS_INIT, .kind = &crowd->spawned_kind};
        options.name = names[0][random_below(seed, DURABLE_NAMES)];
    }
    if (turn)
        relive_turn_spawn(turn, &props, &options, NULL);
    else
        relive_spawn(crowd->system, &props, &options, NULL, NULL);
}
