/* Dead letters, and their subscribers. */
#include "runtime/core/dead_letters.h"

#include "base/error.h"
#include "runtime/core/core.h"
#include "runtime/core/mailbox.h"

void rl_dead_letters_init(struct dead_letters *dead_letters)
{
    *dead_letters = (struct dead_letters){.lock = PTHREAD_MUTEX_INITIALIZER};
}

static bool is_alive(relive_system *system, relive_ref actor)
{
    struct cell *cell = rl_cell_lock(&system->cells, actor);
    if (!cell)
        return false;
    bool alive = !cell->closed;
    rl_unlock(&cell->lock);
    return alive;
}

/* Drops `actor`, and those that have stopped. Returns how many are left. */
static size_t sweep_locked(relive_system *system, relive_ref actor)
{
    struct dead_letters *office = &system->dead_letters;
    size_t kept = 0;
    for (size_t i = 0; i < atomic_load(&office->count); i++)
        if (office->subscribers[i].id != actor.id && is_alive(system, office->subscribers[i]))
            office->subscribers[kept++] = office->subscribers[i];
    atomic_store(&office->count, kept);
    return kept;
}

relive_status relive_subscribe_dead_letters(relive_system *system, relive_ref actor,
                                            relive_error *error)
{
    relive_status status = rl_system_check_open(system, error);
    if (status != RELIVE_OK)
        return status;
    if (!is_alive(system, actor))
        return rl_fail(error, RELIVE_STOPPED, "the actor has stopped, or the reference is stale");
    struct dead_letters *office = &system->dead_letters;
    pthread_mutex_lock(&office->lock);
    size_t count = sweep_locked(system, actor);
    if (count < RELIVE_MAX_SUBSCRIBERS) {
        office->subscribers[count] = actor;
        atomic_store(&office->count, count + 1);
    } else {
        status =
            rl_fail(error, RELIVE_OVERLOADED, "dead letters have %zu subscribers already", count);
    }
    pthread_mutex_unlock(&office->lock);
    return status;
}

relive_status relive_unsubscribe_dead_letters(relive_system *system, relive_ref actor,
                                              relive_error *error)
{
    relive_status status = rl_system_check_open(system, error);
    if (status != RELIVE_OK)
        return status;
    pthread_mutex_lock(&system->dead_letters.lock);
    sweep_locked(system, actor);
    pthread_mutex_unlock(&system->dead_letters.lock);
    /* The subscription may be all that kept it awake. */
    struct courier courier = rl_courier(system);
    rl_order_by_ref(&courier, actor, ORDER_LOOK);
    return RELIVE_OK;
}

bool rl_dead_letters_has_subscriber(relive_system *system, relive_ref actor)
{
    struct dead_letters *office = &system->dead_letters;
    if (!atomic_load(&office->count))
        return false;
    bool has = false;
    pthread_mutex_lock(&office->lock);
    for (size_t i = 0; i < atomic_load(&office->count); i++)
        has |= office->subscribers[i].id == actor.id;
    pthread_mutex_unlock(&office->lock);
    return has;
}

static void show(struct courier *courier, relive_ref subscriber, const struct envelope *envelope,
                 relive_status reason, const char *text)
{
    bool is_answer = envelope->kind == ENVELOPE_ANSWER || envelope->kind == ENVELOPE_TAKEN_ANSWER;
    const struct payload answer = {.type = rl_slice_of(RELIVE_ANSWER), .encoding = RELIVE_BYTES};
    struct payload payload = is_answer ? answer : rl_envelope_payload(envelope);
    struct envelope *copy = rl_envelope_create_correlated(courier->system, &payload, text,
                                                          rl_envelope_correlation(envelope), false);
    rl_count(courier, COUNT_SENT);
    if (copy) {
        copy->kind = ENVELOPE_DEAD_LETTER;
        copy->to = subscriber;
        copy->sender = envelope->sender;
        copy->number = envelope->to.id;
        copy->reason = reason;
        if (rl_mailbox_post(courier, copy))
            return;
    }
    rl_count(courier, COUNT_REFUSED);
    rl_envelope_free(copy);
}

OUT_OF_LINE void rl_dead_letter_publish(struct courier *courier, const struct envelope *envelope,
                                        relive_status reason, const char *text)
{
    struct dead_letters *office = &courier->system->dead_letters;
    rl_count(courier, COUNT_DEAD);
    /* A copy that dies is not shown again, or one letter could go round for ever. */
    if (envelope->kind == ENVELOPE_DEAD_LETTER || atomic_load(&office->count) == 0)
        return;
    relive_ref subscribers[RELIVE_MAX_SUBSCRIBERS];
    pthread_mutex_lock(&office->lock);
    size_t count = sweep_locked(courier->system, (relive_ref){0});
    memcpy(subscribers, office->subscribers, sizeof subscribers);
    pthread_mutex_unlock(&office->lock);
    for (size_t i = 0; i < count; i++)
        show(courier, subscribers[i], envelope, reason, text);
}

void rl_dead_letter(struct courier *courier, struct envelope *envelope, relive_status reason,
                    const char *text)
{
    rl_dead_letter_publish(courier, envelope, reason, text);
    if (!envelope->asking || envelope->kind != ENVELOPE_MAIL) {
        rl_envelope_free(envelope);
        return;
    }
    rl_answer_set_error(envelope->asking, reason, text);
    rl_courier_answer(courier, envelope);
}

void rl_dead_answer(struct courier *courier, struct envelope *envelope, relive_status reason,
                    const char *text)
{
    rl_count(courier, COUNT_SENT);
    rl_dead_letter(courier, envelope, reason, text);
}
