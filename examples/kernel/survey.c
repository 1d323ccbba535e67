/* The survey: a durable actor that hands out jobs until it has stored a result for each. */
#include "kernel.h"

enum {
    WORKERS = 4
};

/* The precious state, which replay brings back. Who has which job is not worth storing. */
struct survey {
    bool is_done[JOBS];
    uint32_t jobs;
    uint32_t primes;
};

/* The transient context, which dies with the instance. */
struct office {
    relive_ref workers[WORKERS];
    uint32_t attempts[JOBS];
    uint32_t lost;
    relive_promise waiter; /* zero if nobody waits */
    uint32_t awaited_jobs;
};

static relive_status hire(relive_turn *turn, void *context)
{
    struct office *office = context;
    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < WORKERS && status == RELIVE_OK; i++)
        status = relive_turn_spawn(turn, &worker_props, NULL, &office->workers[i]);
    return status;
}

/* An ask gets exactly one answer, whatever becomes of the worker, so no job goes missing. */
static relive_status hand_out(relive_turn *turn, uint32_t number)
{
    struct office *office = relive_context(turn);
    Kernel__Job job = KERNEL__JOB__INIT;
    job.number = number;
    job.attempt = office->attempts[number]++;
    relive_address worker = relive_to(office->workers[(number + job.attempt) % WORKERS]);
    return relive_turn_ask(turn, worker, &job.base, NULL, number);
}

/* After each replay. A first start and a start after a crash are the same case. */
static relive_status hand_out_the_rest(relive_turn *turn, void *context)
{
    (void)context;
    const struct survey *survey = relive_state(turn);
    relive_status status = RELIVE_OK;
    for (uint32_t number = 0; number < JOBS && status == RELIVE_OK; number++)
        if (!survey->is_done[number])
            status = hand_out(turn, number);
    return status;
}

/* Like all that a durable actor sends, the answer leaves once its events are on disk. */
static relive_status answer_waiter(relive_turn *turn, const void *state,
                                   const relive_message *command)
{
    (void)command;
    const struct survey *survey = state;
    struct office *office = relive_context(turn);
    relive_promise waiter = office->waiter;
    if (!waiter.id || survey->jobs < office->awaited_jobs)
        return RELIVE_OK;
    office->waiter.id = 0;
    Kernel__Progress progress = KERNEL__PROGRESS__INIT;
    progress.jobs = survey->jobs;
    progress.primes = survey->primes;
    progress.lost = office->lost;
    return relive_turn_fulfil(turn, waiter, &progress.base, NULL);
}

static relive_status take_answer(relive_turn *turn, const struct survey *survey,
                                 const relive_answer *answer)
{
    struct office *office = relive_context(turn);
    uint32_t number = (uint32_t)answer->tag;
    /* A job may be done twice, as when an ask times out. It is counted once. */
    if (survey->is_done[number])
        return RELIVE_OK;
    const Kernel__Counted *counted = relive_message_as(answer->reply, &kernel__counted__descriptor);
    if (answer->status == RELIVE_OK && counted)
        return relive_persist(turn, &counted->base);
    office->lost++;
    return hand_out(turn, number);
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    relive_then(turn, answer_waiter);
    const relive_answer *answer = relive_turn_answer(turn);
    if (answer)
        return take_answer(turn, state, answer);

    struct office *office = relive_context(turn);
    const Kernel__Await *await = relive_message_as(command, &kernel__await__descriptor);
    if (!await)
        return relive_unhandled(turn);
    if (office->waiter.id)
        return relive_reject(turn, "someone is waiting already");
    office->awaited_jobs = await->jobs < JOBS ? await->jobs : JOBS;
    return relive_defer(turn, &office->waiter);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    struct survey *survey = state;
    const Kernel__Counted *counted = relive_message_as(event, &kernel__counted__descriptor);
    if (!counted || counted->job >= JOBS || survey->is_done[counted->job])
        return relive_edit_fail(edit, "this is not the result of an open job");
    survey->is_done[counted->job] = true;
    survey->jobs++;
    survey->primes += counted->primes;
    return RELIVE_OK;
}

static const ProtobufCMessageDescriptor *const events[] = {&kernel__counted__descriptor, NULL};

/* With no `supervision` of its own, it restarts a failed worker at once and without limit. */
const relive_kind survey_kind = {
    RELIVE_KIND_INIT,
    .name = "survey",
    .state_size = sizeof(struct survey),
    .context_size = sizeof(struct office),
    .events = events,
    .decide = decide,
    .apply = apply,
    .pre_start = hire,
    .recovered = hand_out_the_rest,
};
