/* The actors. Each handler notes an attempt, and then does at random what an actor can do. */
#include "tests/simulator/world.h"

#include <string.h>

enum {
    JOBS_PER_ACTION = 4, /* past that, turns start no more work */
    POISON_AT = TOKEN_BYTES + 1,
};

static const char *const timer_keys[TIMER_KEYS] = {"first", "second"};

/* A plain actor's state, and a durable one's context. */
struct instance {
    struct world *world;
    struct node *node;
};

/* One attempt, while its handler runs. */
struct act {
    struct world *world;
    relive_turn *turn;
    uint32_t number;
    struct attempt *attempt;
};

/* A durable actor's own state is only the hash. */
static struct state state_of(const relive_turn *turn, const void *hash)
{
    return (struct state){relive_seq(turn), *(const uint64_t *)hash};
}

/* ---- Lives ---- */

static relive_props props_of(struct world *world, const struct node *node)
{
    return node->species == PLAIN
               ? world->plan.plain
               : (relive_props){RELIVE_PROPS_INIT, .kind = &world->plan.kinds[CHILD]};
}

void actors_spawn_root(struct world *world, int node)
{
    struct node *root = &world->nodes[node];
    const relive_props props = props_of(world, root);
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .name = root->name};
    relive_ref ref;
    if (relive_spawn(world->system, &props, &options, &ref, NULL) == RELIVE_OK)
        root->ref = ref;
}

/* One that is there already is refused by its name. */
static void spawn_children(struct world *world, relive_turn *turn, int parent)
{
    for (int i = 0; i < world->node_count; i++) {
        const struct node *child = &world->nodes[i];
        if (child->parent != parent || child->is_alive)
            continue;
        const relive_props props = props_of(world, child);
        const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .name = child->name};
        (void)relive_turn_spawn(turn, &props, &options, NULL);
    }
}

static relive_status start(relive_turn *turn, void *context)
{
    struct world *world = relive_host(turn);
    int index = node_named(relive_name(turn));
    struct node *node = &world->nodes[index];
    trace(world, "start: node", (uint64_t)index, 0);
    require(world, ONCE, !node->is_alive, "%s has two instances", node->name);
    *(struct instance *)context = (struct instance){world, node};
    node->is_alive = true;
    node->ref = relive_self(turn);
    uint32_t max_awake = world->plan.options.max_awake;
    if (is_woken_by_name(node) && ++world->awake == max_awake)
        saw(world, all_awake);
    require(world, BOUNDED, !max_awake || world->awake <= max_awake, "%u are awake", world->awake);
    spawn_children(world, turn, index);
    if (!fault(world, world->plan.rates.fail_start))
        return RELIVE_OK;
    saw(world, failed_starts);
    return relive_fail(turn, 1, "it does not start");
}

static void release(void *context)
{
    const struct instance *instance = context;
    if (!instance->node)
        return;
    trace(instance->world, "end: node", (uint64_t)(instance->node - instance->world->nodes), 0);
    instance->node->is_alive = false;
    instance->node->memory_timer = 0;
    instance->world->awake -= is_woken_by_name(instance->node);
}

static relive_status take_leave(relive_turn *turn, void *context)
{
    (void)context;
    struct world *world = relive_host(turn);
    const void *state = relive_state(turn);
    if (relive_is_falling_asleep(turn))
        saw(world, sleeps);
    if (state)
        require(world, REPLAY,
                ledger_holds(world, node_named(relive_name(turn)), state_of(turn, state)),
                "%s ends without waiting for its turns in flight", relive_name(turn));
    return RELIVE_OK;
}

relive_status actors_keep_children(relive_turn *turn, void *context, const relive_failure *failure,
                                   const relive_message *message)
{
    (void)failure;
    (void)message;
    return take_leave(turn, context);
}

static relive_status recovered(relive_turn *turn, void *context)
{
    (void)context;
    witness_recovery(relive_host(turn), node_named(relive_name(turn)),
                     state_of(turn, relive_state(turn)));
    return RELIVE_OK;
}

relive_directive actors_decide_fate(relive_turn *turn, void *context, relive_ref child,
                                    const relive_failure *failure)
{
    (void)child;
    struct world *world = relive_host(turn);
    bool is_refusal = failure->status != RELIVE_FAILED;
    if (is_refusal)
        witness_refusal(world, node_named(strrchr(failure->path, '/')), failure->status);
    /* Past a guardian it ends the system, which would leave little else to see. */
    if (fault(world, world->plan.rates.escalate) && (context || chance(world, 50))) {
        saw(world, escalations);
        return RELIVE_ESCALATE;
    }
    if (is_refusal || fault(world, 100)) {
        saw(world, supervisor_stops);
        return RELIVE_STOP;
    }
    if (chance(world, 300)) {
        saw(world, resumes);
        return RELIVE_RESUME;
    }
    saw(world, restarts);
    return RELIVE_RESTART;
}

/* ---- State ---- */

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    struct slice bytes = bytes_of(event);
    uint64_t *hash = state;
    const struct state before = {.hash = *hash};
    *hash = state_after(before, token_in(ATTEMPT_MARK, bytes), bytes.data[TOKEN_BYTES]).hash;
    return bytes.data[POISON_AT] ? relive_edit_fail(edit, "it is half applied") : RELIVE_OK;
}

static relive_status save(relive_edit *edit, const void *state)
{
    relive_raw saved = relive_bytes("state", state, sizeof(uint64_t));
    return relive_save_as(edit, &saved.base);
}

static relive_status load(relive_edit *edit, void *state, const relive_message *snapshot)
{
    const struct world *world = relive_edit_data(edit);
    saw(world, snapshots_loaded);
    memcpy(state, bytes_of(snapshot).data, sizeof(uint64_t));
    return RELIVE_OK;
}

/* ---- What a turn can do ---- */

static int any_node(struct world *world)
{
    return SINKS + (int)below(world, (unsigned)(world->node_count - SINKS));
}

static void persist(const struct act *act, unsigned count, bool is_poison)
{
    struct world *world = act->world;
    uint8_t bytes[LONG_EVENT_BYTES] = {0};
    memcpy(bytes, token_for(ATTEMPT_MARK, act->number).text, TOKEN_BYTES);
    size_t size = chance(world, world->plan.rates.long_event) ? sizeof bytes : POISON_AT + 1;
    for (unsigned i = 0; i < count; i++) {
        bytes[TOKEN_BYTES] = (uint8_t)i;
        bytes[POISON_AT] = is_poison && i + 1 == count;
        bool is_new = !world->is_old_code && chance(world, 50);
        relive_raw event = relive_bytes(is_new ? "new" : "old", bytes, size);
        relive_persist(act->turn, &event.base);
        act->attempt->after = state_after(act->attempt->after, act->number, i);
    }
    act->attempt->events = count;
}

static void set_timer(const struct act *act, struct job *job, const ProtobufCMessage *message)
{
    struct world *world = act->world;
    unsigned delay_ms = below(world, 300), period_ms = chance(world, 200) ? 20 + delay_ms : 0;
    job->key = act->attempt->timer_key;
    job->is_periodic = period_ms;
    job->is_absolute = chance(world, 400);
    if (job->is_absolute) {
        job->due = relive_now(act->turn) + (int64_t)delay_ms * 1000;
        relive_schedule_at(act->turn, timer_keys[job->key], message, job->due, period_ms);
    } else {
        job->due = rl_deadline_in(&world->manual.host, delay_ms);
        relive_schedule_in(act->turn, timer_keys[job->key], message, delay_ms, period_ms);
    }
}

static uint32_t send_job(const struct act *act, enum route route, int to)
{
    struct world *world = act->world;
    if (world->nodes[to].species == PLAIN && (route == BY_POST || !world->nodes[to].ref.id))
        return 0;
    uint32_t number = add_job(world, route, to, act->number);
    struct job *job = &world->jobs[number];
    struct token token = token_for(JOB_MARK, number);
    relive_raw message = relive_bytes("job", token.text, TOKEN_BYTES);
    relive_status status = RELIVE_OK;
    if (route == BY_TELL) {
        status = relive_turn_tell(act->turn, address_of(world, to), &message.base, NULL);
    } else if (route == BY_ASK) {
        const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT,
                                             .timeout_ms = 1 + below(world, 500)};
        job->asker = relive_self(act->turn);
        status = relive_turn_ask(act->turn, address_of(world, to), &message.base, &options, number);
    } else if (route == BY_MEMORY_TIMER) {
        unsigned delay_ms = below(world, 100);
        job->due = rl_deadline_in(&world->manual.host, delay_ms);
        world->nodes[to].memory_timer = number;
        status = relive_set_transient_timer(act->turn, "memory", &message.base, delay_ms, 0);
    } else if (route == BY_POST) {
        status = relive_post(act->turn, world->nodes[to].name, &message.base);
    } else if (route == BY_TIMER) {
        set_timer(act, job, &message.base);
    } else {
        status = relive_request_effect(act->turn, &message.base, NULL);
    }
    job->is_accepted = status == RELIVE_OK;
    act->attempt->pledges += route >= BY_POST && job->is_accepted;
    return number;
}

static void change_timer(const struct act *act, unsigned key, bool cancels)
{
    act->attempt->changes_timer = true;
    act->attempt->timer_key = key;
    if (cancels)
        relive_unschedule(act->turn, timer_keys[key]);
    else
        act->attempt->timer = send_job(act, BY_TIMER, act->attempt->node);
}

static void start_work(const struct act *act)
{
    struct world *world = act->world;
    const struct rates *rates = &world->plan.rates;
    int self = act->attempt->node;
    if (world->is_calm || world->job_count > JOBS_PER_ACTION * world->plan.actions)
        return;
    if (chance(world, rates->tell))
        send_job(act, BY_TELL, any_node(world));
    if (chance(world, rates->ask))
        send_job(act, BY_ASK, any_node(world));
    if (chance(world, rates->memory_timer))
        send_job(act, BY_MEMORY_TIMER, self);
    /* Only where actors are short can the one to be stopped fail to wake. */
    if (chance(world, rates->stop / 2 + (world->is_cramped ? 150 : 0))) {
        relive_address whom = address_of(world, any_node(world));
        if (whom.name || whom.ref.id)
            (void)relive_turn_stop(act->turn, whom, RELIVE_STOP_NOW + below(world, 3));
    }
    if (world->nodes[self].species == PLAIN)
        return;
    for (unsigned i = 0; i < 3 && chance(world, rates->post); i++)
        send_job(act, BY_POST, any_node(world));
    if (chance(world, rates->effect))
        send_job(act, BY_EFFECT, self);
    /* The ledger tells whose a change is by the events beside it. */
    if (act->attempt->events && !act->attempt->changes_timer && chance(world, rates->timer)) {
        unsigned key = below(world, TIMER_KEYS);
        change_timer(act, key, chance(world, 250));
    }
    if (chance(world, rates->snapshot))
        relive_take_snapshot(act->turn);
}

/* ---- Handling ---- */

/* Says what the message is, and shows it to the witness. */
static void identify(struct world *world, relive_turn *turn, const relive_message *message,
                     struct attempt *attempt)
{
    const relive_answer *answer = relive_turn_answer(turn);
    const relive_returned *news = relive_turn_returned(turn);
    const relive_projected *projected = relive_turn_projected(turn);
    const relive_effect_result *result = relive_turn_effect(turn);
    if (answer) {
        attempt->role = HEARS_ANSWER;
        attempt->job = (uint32_t)answer->tag;
        saw(world, asks_answered);
        witness_answer(world, attempt->job, answer);
    } else if (news) {
        attempt->role = relive_message_is(message, RELIVE_RETURNED) ? HEARS_RETURNED : HEARS_PARKED;
        attempt->job = token_in(JOB_MARK, bytes_of(news->message));
    } else if (projected) {
        attempt->role = TAKES_PROJECTED;
        attempt->job = witness_event(world, projected->event);
    } else {
        attempt->job = token_in(JOB_MARK, bytes_of(result ? result->request : message));
        /* A resend has the first one's payload, and its own number as its correlation. */
        if (world->jobs[attempt->job].command)
            attempt->job = token_in(JOB_MARK, rl_slice_of(relive_correlation(turn)));
        witness_job(world, attempt->job, attempt->node);
    }
}

static relive_status fail_afterwards(relive_turn *turn, const void *state,
                                     const relive_message *command)
{
    (void)state;
    (void)command;
    return relive_fail(turn, 2, "it fails after its events");
}

static relive_status fail_somehow(const struct act *act, unsigned events)
{
    struct world *world = act->world;
    unsigned how = events ? below(world, 3) : 0;
    trace(world, "it fails: attempt, how", act->number, how);
    act->attempt->has_failed = true;
    persist(act, events, how == 1);
    start_work(act);
    if (how == 1) {
        saw(world, failed_applies);
        return RELIVE_OK;
    }
    if (how == 2) {
        saw(world, failed_thens);
        return relive_then(act->turn, fail_afterwards);
    }
    saw(world, failed_handlers);
    return relive_fail(act->turn, 3, "it chokes");
}

static relive_status carry_out(const struct act *act, const struct job *job)
{
    struct world *world = act->world;
    const struct rates *rates = &world->plan.rates;
    struct attempt *attempt = act->attempt;
    bool is_command = job ? job->route < BY_POST : attempt->role == HEARS_ANSWER;
    unsigned events = is_command ? below(world, 4) : 1 + below(world, 2);
    if (world->nodes[attempt->node].species == PLAIN || (job && job->is_mending))
        events = 0;
    if (fault(world, rates->fail_handler))
        return fail_somehow(act, events);

    persist(act, events, false);
    if (job && job->is_mending)
        spawn_children(world, act->turn, attempt->node);
    if (job && job->is_periodic && (world->is_calm || chance(world, 300)))
        change_timer(act, job->key, true);
    if (attempt->role != TAKES_PROJECTED)
        start_work(act);
    struct token token = token_for(ATTEMPT_MARK, act->number);
    if (job && job->route <= BY_POST && fault(world, rates->reject)) {
        attempt->is_refusal = true;
        attempt->after = attempt->before;
        attempt->events = attempt->pledges = 0;
        attempt->changes_timer = false;
        return chance(world, 200) ? relive_unhandled(act->turn)
                                  : relive_reject(act->turn, "%s", token.text);
    }
    relive_raw reply = relive_bytes("reply", token.text, TOKEN_BYTES);
    bool is_asked = job && (job->route <= BY_BLOCKING_ASK || job->route == BY_ASK);
    return is_asked ? relive_reply(act->turn, &reply.base) : RELIVE_OK;
}

/* `number` gets the attempt's. */
static relive_status handle(relive_turn *turn, struct state state, const relive_message *message,
                            uint32_t *number)
{
    struct world *world = relive_host(turn);
    int index = node_named(relive_name(turn));
    const struct node *node = &world->nodes[index];
    if (node->species == PLAIN)
        saw(world, plain_turns);
    else if (node->species == CHILD)
        saw(world, child_turns);
    else
        saw(world, named_turns);
    struct attempt attempt = {.node = index, .load = node->loads, .before = state, .after = state};
    identify(world, turn, message, &attempt);
    *number = add_attempt(world, &attempt);
    struct job *job = attempt.role == HANDLES ? &world->jobs[attempt.job] : NULL;
    if (job)
        job->attempt = *number;
    relive_status status =
        carry_out(&(struct act){world, turn, *number, &world->attempts[*number]}, job);
    if (fault(world, world->plan.rates.slow_handler)) {
        saw(world, slow_handlers);
        machine_dawdle(world);
    }
    return status;
}

static relive_status receive(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    uint32_t number;
    return handle(turn, (struct state){0}, message, &number);
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    uint32_t number;
    return handle(turn, state_of(turn, state), command, &number);
}

static relive_status decide_bulk(const void *given, const relive_item *items, size_t count)
{
    struct world *world = relive_host(items[0].turn);
    require(world, BOUNDED, count <= MAX_BATCH, "a batch has %zu commands", count);
    if (count > 1)
        saw(world, batches);
    struct state state = state_of(items[0].turn, given);
    uint32_t numbers[MAX_BATCH];
    bool has_failed = false;
    for (size_t i = 0; i < count; i++) {
        (void)handle(items[i].turn, state, items[i].message, &numbers[i]);
        state = world->attempts[numbers[i]].after;
        has_failed |= world->attempts[numbers[i]].has_failed;
    }
    for (size_t i = 0; i < count && has_failed; i++) {
        world->attempts[numbers[i]].has_failed = true;
        world->attempts[numbers[i]].before = state_of(items[0].turn, given);
    }
    return RELIVE_OK;
}

static relive_status bury(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    (void)message;
    const relive_dead_letter *letter = relive_turn_dead_letter(turn);
    struct world *world = relive_host(turn);
    if (relive_message_is(letter->message, "relive.Stop"))
        saw(world, stops_refused);
    if (relive_message_is(letter->message, "job"))
        witness_dead_letter(world, token_in(JOB_MARK, bytes_of(letter->message)));
    return RELIVE_OK;
}

/* ---- Definitions ---- */

void actors_spawn_undertaker(struct world *world)
{
    const relive_props props = {RELIVE_PROPS_INIT, .receive = bury};
    relive_ref ref;
    if (relive_spawn(world->system, &props, NULL, &ref, NULL) == RELIVE_OK)
        (void)relive_subscribe_dead_letters(world->system, ref, NULL);
}

void actors_set_code(struct world *world)
{
    static const char *const types[] = {"new", "old", NULL};
    for (enum species species = SINK; species < PLAIN; species++)
        world->plan.kinds[species].raw_events = types + world->is_old_code;
}

void actors_define_kind(struct world *world, relive_kind *kind, bool is_bulk)
{
    kind->data = world;
    kind->state_size = sizeof(uint64_t);
    kind->context_size = sizeof(struct instance);
    kind->decide = is_bulk ? NULL : decide;
    kind->decide_bulk = is_bulk ? decide_bulk : NULL;
    kind->batch_size = is_bulk ? MAX_BATCH : 0;
    kind->apply = apply;
    kind->save = save;
    kind->load = load;
    kind->pre_start = start;
    kind->post_stop = take_leave;
    kind->recovered = recovered;
    kind->release_context = release;
}

void actors_define_plain(relive_props *props)
{
    props->state_size = sizeof(struct instance);
    props->receive = receive;
    props->pre_start = start;
    props->release = release;
}
