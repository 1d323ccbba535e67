/* The host program: what it sends, and how it looks after the system. */
#include "tests/simulator/world.h"

#include <stdio.h>

static int any_node(struct world *world)
{
    return SINKS + (int)below(world, (unsigned)(world->node_count - SINKS));
}

static bool has_address(const struct world *world, int node)
{
    return world->nodes[node].species != PLAIN || world->nodes[node].ref.id;
}

/* ---- Sending ---- */

void user_take_answers(struct world *world)
{
    world->locks++; /* only one at a time may take */
    for (relive_answer *answer; world->inbox && (answer = relive_inbox_take(world->inbox, 0));) {
        witness_answer(world, (uint32_t)answer->tag, answer);
        relive_answer_free(answer);
    }
    world->locks--;
}

static relive_status ask(struct world *world, uint32_t number, const ProtobufCMessage *message,
                         const relive_send_options *options)
{
    saw(world, blocking_asks);
    relive_answer *answer = NULL;
    relive_status status = relive_ask(world->system, address_of(world, world->jobs[number].to),
                                      message, options, &answer, NULL);
    if (answer)
        witness_answer(world, number, answer);
    relive_answer_free(answer);
    return answer || status == RELIVE_UNKNOWN ? RELIVE_OK : status;
}

static void send_job(struct world *world, uint32_t number)
{
    struct job *job = &world->jobs[number];
    struct token own = token_for(JOB_MARK, number);
    struct token first = token_for(JOB_MARK, job->command ? job->command : number);
    relive_raw message = relive_bytes("job", first.text, TOKEN_BYTES);
    relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .timeout_ms = 1 + below(world, 300)};
    if (job->command) {
        options.id = first.text;
        options.correlation = own.text;
    }
    relive_address to = address_of(world, job->to);
    relive_status status;
    if (job->route == BY_SEND) {
        saw(world, sends);
        world->sending++;
        status = relive_send(world->inbox, to, &message.base, &options, number, NULL);
        world->sending--;
    } else if (job->route == BY_TELL) {
        status = relive_tell(world->system, to, &message.base, &options, NULL);
    } else {
        status = ask(world, number, &message.base, &options);
    }
    trace(world, "sent: job, status", number, status);
    job->is_accepted = status == RELIVE_OK;
    job->is_denied |= status != RELIVE_OK;
    require(world, NOT_DROPPED, job->is_accepted || !job->attempt,
            "job %u was refused, and handled too", number);
    if (status == RELIVE_OVERLOADED)
        saw(world, overloaded);
    user_take_answers(world);
    witness_mailbox(world, job->to);
}

static void send_new(struct world *world, enum route route, int to)
{
    if (!has_address(world, to))
        return;
    uint32_t number = add_job(world, route, to, 0);
    if (route != BY_TELL && world->nodes[to].species != PLAIN &&
        chance(world, world->plan.rates.id))
        world->jobs[number].command = number;
    send_job(world, number);
}

void user_resend(struct world *world, uint32_t command)
{
    uint32_t number = add_job(world, BY_SEND, world->jobs[command].to, 0);
    world->jobs[number].command = command;
    send_job(world, number);
}

/* Mostly a recent one, whose first use may still be on its way to the disk. */
static void resend_any(struct world *world)
{
    unsigned reach = chance(world, 600) && world->job_count > 6 ? 6 : world->job_count;
    uint32_t number = reach ? world->job_count - below(world, reach) : 0;
    while (number && !world->jobs[number].command)
        number--;
    if (number)
        user_resend(world, world->jobs[number].command);
}

/* ---- Looking after it ---- */

void user_mend(struct world *world, int node)
{
    const struct node *mended = &world->nodes[node];
    if (is_woken_by_name(mended))
        (void)relive_recreate(world->system, mended->name, NULL);
    else if (mended->parent < 0 && !mended->is_alive)
        actors_spawn_root(world, node);
    if (!has_address(world, node))
        return;
    uint32_t number = add_job(world, BY_SEND, node, 0);
    world->jobs[number].is_mending = true;
    send_job(world, number);
}

struct parked_list {
    unsigned count;
    struct {
        char id[32];
        bool can_be_returned;
    } letters[16];
};

static relive_status note_parked(void *context, const relive_letter *letter)
{
    struct parked_list *list = context;
    snprintf(list->letters[list->count].id, sizeof list->letters[0].id, "%s", letter->id);
    list->letters[list->count].can_be_returned =
        letter->from && !letter->timer && relive_message_is(letter->message, "job");
    return ++list->count < COUNT_OF(list->letters) ? RELIVE_OK : RELIVE_END;
}

void user_unpark(struct world *world)
{
    struct parked_list list = {0};
    (void)relive_list_parked(relive_system_journal(world->system), note_parked, &list, NULL);
    for (unsigned i = 0; i < list.count; i++) {
        trace(world, list.letters[i].id, 0, 0);
        if (list.letters[i].can_be_returned && chance(world, 400)) {
            if (relive_discard_parked(world->system, list.letters[i].id, NULL) == RELIVE_OK)
                saw(world, discarded);
        } else if (relive_retry_parked(world->system, list.letters[i].id, NULL) == RELIVE_OK) {
            saw(world, retried);
        }
    }
}

static relive_status note_trimmed(void *context, const relive_trimmed *trimmed)
{
    struct world *world = context;
    if (trimmed->kept_for == RELIVE_KEPT_PROJECTION)
        saw(world, trims_held_back);
    require(world, ON_DISK,
            trimmed->head.deleted_to <= world->nodes[node_named(trimmed->actor)].deleted_to,
            "the trim of %s is not on disk", trimmed->actor);
    return RELIVE_OK;
}

static void trim(struct world *world)
{
    relive_trim_options options = {RELIVE_TRIM_OPTIONS_INIT, .each = note_trimmed,
                                   .context = world};
    options.kinds = chance(world, 600) ? world->plan.kind_list : NULL;
    options.actor = chance(world, 300) ? world->nodes[SINKS].name : NULL;
    trace(world, "trim begins", 0, 0);
    relive_status status = relive_trim(relive_system_journal(world->system), &options, NULL, NULL);
    trace(world, "trim ends: status", status, 0);
}

static void compact(struct world *world)
{
    relive_status status = relive_journal_compact(relive_system_journal(world->system), NULL, NULL);
    trace(world, "compacted: status", status, 0);
    if (status == RELIVE_OK)
        saw(world, compactions);
}

static void erase(struct world *world)
{
    int node = any_node(world);
    const char *const actors[] = {world->nodes[node].name, NULL};
    const relive_erase_options options = {RELIVE_ERASE_OPTIONS_INIT, .actors = actors};
    trace(world, "erase begins: node", (uint64_t)node, 0);
    uint32_t erasures = world->nodes[node].erasures;
    world->erasee = &world->nodes[node];
    relive_status status = relive_erase(relive_system_journal(world->system), &options, NULL, NULL);
    world->erasee = NULL;
    trace(world, "erase ends: status", status, 0);
    require(world, ON_DISK, status != RELIVE_OK || world->nodes[node].erasures > erasures,
            "the erasure of %s is not on disk", actors[0]);
    if (status != RELIVE_UNKNOWN && world->nodes[node].erasures == erasures)
        return;
    /* An actor that may have been erased forgets its asks. */
    for (uint32_t i = 1; i <= world->job_count; i++) {
        struct job *job = &world->jobs[i];
        job->is_excused |= job->route == BY_ASK && world->attempts[job->parent].node == node;
    }
}

static void stop(struct world *world, uint32_t timeout_ms)
{
    int node = any_node(world);
    if (!has_address(world, node))
        return;
    saw(world, stops);
    relive_stop_mode mode = RELIVE_STOP_NOW + below(world, 3);
    trace(world, "stop: node, mode", (uint64_t)node, mode);
    (void)relive_stop(world->system, address_of(world, node), mode, timeout_ms, NULL);
}

/* ---- Choosing ---- */

void user_act_quickly(struct world *world)
{
    const struct rates *rates = &world->plan.rates;
    if (world->job_count > 6 * world->plan.actions)
        return;
    if (fault(world, rates->jump))
        machine_jump(world);
    if (chance(world, 300))
        outside_end_effect(world);
    if (chance(world, rates->stop)) {
        stop(world, 0);
    } else if (chance(world, rates->mend)) {
        user_mend(world, (int)below(world, (unsigned)world->node_count));
    } else if (chance(world, rates->resend)) {
        resend_any(world);
    } else {
        int to = any_node(world);
        for (unsigned burst = chance(world, 100) ? 2 + below(world, 6) : 1; burst; burst--)
            send_new(world, BY_SEND, to);
    }
}

/* Calls that wait are made only here, one at a time: a second could need a mutex of the first's,
 * which is further down the same stack. */
void user_act(struct world *world)
{
    const struct rates *rates = &world->plan.rates;
    if (fault(world, rates->damage))
        disk_damage(world);
    if (chance(world, rates->trim))
        trim(world);
    else if (chance(world, rates->compact))
        compact(world);
    else if (chance(world, rates->erase))
        erase(world);
    else if (chance(world, rates->toggle_projection))
        outside_toggle_projection(world, chance(world, 500));
    else if (chance(world, rates->unpark))
        user_unpark(world);
    else if (chance(world, rates->stop / 2))
        stop(world, 1 + below(world, 100));
    else if (chance(world, rates->blocking)) {
        enum route route = chance(world, 500) ? BY_TELL : BY_BLOCKING_ASK;
        send_new(world, route, any_node(world));
    } else
        user_act_quickly(world);
}
