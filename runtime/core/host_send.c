/* What a thread of the host sends, and may wait for: tell, ask and stop. */
#include "base/error.h"
#include "runtime/core/core.h"
#include "runtime/core/family.h"
#include "runtime/core/here.h"
#include "runtime/core/send.h"
#include "runtime/core/watch.h"

relive_status relive_tell(relive_system *system, relive_address to, const ProtobufCMessage *message,
                          const relive_send_options *options, relive_error *error)
{
    struct sending sending = {.asked = false};
    relive_status status = rl_system_check_open(system, error);
    if (status == RELIVE_OK)
        status = rl_sending_prepare(&sending, system, message, options, error);
    if (status != RELIVE_OK)
        return status;
    struct courier courier = rl_courier(system);
    courier.patience_ms = rl_in_step(&system->host) ? 0 : UINT32_MAX;
    return rl_send_now(&courier, to, sending.envelope, error);
}

static void ask_from_thread(struct asking *asking)
{
    asking->asker = ASKER_THREAD;
    atomic_init(&asking->thread.answered.state, 0);
    atomic_init(&asking->thread.claimed, false);
}

/* If it returns false, whoever answers will free the envelope. */
static bool wait_for_answer(const struct host *host, struct asking *asking, int64_t deadline)
{
    if (rl_wait(host, &asking->thread.answered, deadline))
        return true;
    if (!atomic_exchange(&asking->thread.claimed, true))
        return false;
    rl_wait(host, &asking->thread.answered, DEADLINE_NEVER);
    return true;
}

relive_status relive_ask(relive_system *system, relive_address to, const ProtobufCMessage *message,
                         const relive_send_options *options, relive_answer **answer,
                         relive_error *error)
{
    if (answer)
        *answer = NULL;
    struct sending sending = {.asked = true};
    relive_status status = rl_system_check_open(system, error);
    if (status == RELIVE_OK)
        status = rl_system_check_may_wait(system, "relive_ask", error);
    if (status == RELIVE_OK)
        status = rl_sending_prepare(&sending, system, message, options, error);
    if (status != RELIVE_OK)
        return status;

    struct asking *asking = sending.envelope->asking;
    ask_from_thread(asking);
    struct courier courier = rl_courier(system);
    courier.patience_ms = sending.timeout_ms;
    courier.keeps_for = sending.runs_here ? sending.envelope : NULL;
    status = rl_send_now(&courier, to, sending.envelope, error);
    int64_t start = courier.held_since ? courier.held_since : rl_monotonic_ns(&system->host);
    if (courier.kept)
        rl_run_here(system, courier.kept);
    if (status != RELIVE_OK)
        return status;
    if (!wait_for_answer(&system->host, asking, rl_deadline_after(start, sending.timeout_ms)))
        return rl_fail(error, RELIVE_UNKNOWN,
                       "no answer came within %u ms; the message may still take effect",
                       sending.timeout_ms);

    status = asking->answer.status;
    if (status != RELIVE_OK && error) {
        rl_error_set(error, status, "%s", asking->answer.error);
        error->retry_after_ms = asking->answer.retry_after_ms;
    }
    if (answer)
        *answer = &asking->answer;
    else
        rl_envelope_free(sending.envelope);
    return status;
}

static relive_status stop_and_wait(struct courier *courier, struct envelope *stop,
                                   uint32_t timeout_ms, relive_error *error)
{
    relive_system *system = courier->system;
    struct envelope *notice =
        rl_envelope_create_signal(system, ENVELOPE_NOTICE, RELIVE_TERMINATED, true);
    if (!notice) {
        rl_envelope_free(stop);
        return rl_no_memory(error);
    }
    ask_from_thread(notice->asking);
    notice->sender = stop->to;
    rl_watch_attach(courier, notice);
    rl_stop_deliver(courier, stop);
    struct latch *stopped = &notice->asking->thread.answered;
    relive_status status = RELIVE_OK;
    if (!rl_wait(&system->host, stopped, rl_deadline_in(&system->host, timeout_ms)) &&
        rl_watch_withdraw(system, notice))
        status =
            rl_fail(error, RELIVE_TIMEOUT, "the actor has not stopped after %u ms", timeout_ms);
    else
        rl_wait(&system->host, stopped, DEADLINE_NEVER);
    rl_envelope_free(notice);
    return status;
}

relive_status relive_stop(relive_system *system, relive_address actor, relive_stop_mode mode,
                          uint32_t timeout_ms, relive_error *error)
{
    struct envelope *stop = NULL;
    relive_status status = rl_system_check_open(system, error);
    if (status == RELIVE_OK && timeout_ms)
        status = rl_system_check_may_wait(system, "relive_stop", error);
    if (status == RELIVE_OK)
        status = rl_stop_prepare(system, mode, &stop, error);
    if (status != RELIVE_OK)
        return status;

    struct courier courier = rl_courier(system);
    status = rl_family_may_stop(system, actor.ref)
                 ? rl_address_pin(&courier, actor, &stop->to, error)
                 : rl_fail(error, RELIVE_MISUSE, "a guardian stops only with relive_shutdown");
    if (status != RELIVE_OK) {
        rl_envelope_free(stop);
        return status == RELIVE_STOPPED ? RELIVE_OK : status;
    }
    relive_ref pinned = stop->to;
    if (timeout_ms)
        status = stop_and_wait(&courier, stop, timeout_ms, error);
    else
        rl_stop_deliver(&courier, stop);
    rl_address_unpin(&courier, pinned);
    return status;
}
