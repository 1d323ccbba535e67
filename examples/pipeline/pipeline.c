/* The four stages, and how they are chained. */
#include "pipeline.h"

#include "device.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_REQUEST_BYTES = 128,
    MAX_CENTS = 100000000,
    /* Enough that the device never runs dry. Each place adds one signing to every request's wait.
     */
    INNER_CAPACITY = 16,
    /* About a hundred payments. With the default, a slow disk would be felt only after 8 MB. */
    UNCOMMITTED_BYTES = 32 << 10,
};

static relive_address next_stage(const relive_turn *turn)
{
    return *(const relive_address *)relive_argument(turn);
}

/* ---- Parse and validate: quick, on the shared workers ---- */

static bool read_number(const char *word, int64_t *number)
{
    char *rest = NULL;
    errno = 0;
    *number = word ? strtoll(word, &rest, 10) : 0;
    return word && !*rest && !errno;
}

static relive_status parse(relive_turn *turn, void *state, const relive_message *request)
{
    (void)state;
    if (!relive_message_is(request, PIPELINE_REQUEST))
        return relive_unhandled(turn);
    size_t size;
    const void *data = relive_message_data(request, &size);
    if (size > MAX_REQUEST_BYTES || memchr(data, '\0', size))
        return relive_reject(turn, "a request is text of up to %d bytes", MAX_REQUEST_BYTES);
    char line[MAX_REQUEST_BYTES + 1] = "", *rest;
    memcpy(line, data, size);

    Pipeline__Payment payment;
    pipeline__payment__init(&payment);
    if (!read_number(strtok_r(line, " ", &rest), &payment.number) ||
        !(payment.payee = strtok_r(NULL, " ", &rest)) ||
        !read_number(strtok_r(NULL, " ", &rest), &payment.cents) || strtok_r(NULL, " ", &rest))
        return relive_reject(turn, "a request is NUMBER PAYEE CENTS");
    return relive_forward_as(turn, next_stage(turn), &payment.base);
}

static relive_status validate(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    const Pipeline__Payment *payment = relive_message_as(message, &pipeline__payment__descriptor);
    if (!payment)
        return relive_unhandled(turn);
    if (payment->cents < 1 || payment->cents > MAX_CENTS)
        return relive_reject(turn, "a payment is from 1 to %d cents", MAX_CENTS);
    return relive_forward(turn, next_stage(turn));
}

/* ---- Sign: slow, on a thread of its own. Its state is the device. ---- */

static relive_status wrong_thread(relive_turn *turn)
{
    return relive_fail(turn, RELIVE_CAUSE_FATAL, "the device is not open on this thread");
}

static relive_status open_device(relive_turn *turn, void *device)
{
    (void)turn;
    device_open(device);
    return RELIVE_OK;
}

static relive_status close_device(relive_turn *turn, void *device)
{
    return device_close(device) ? RELIVE_OK : wrong_thread(turn);
}

static relive_status sign(relive_turn *turn, void *device, const relive_message *message)
{
    const Pipeline__Payment *given = relive_message_as(message, &pipeline__payment__descriptor);
    if (!given)
        return relive_unhandled(turn);
    Pipeline__Payment payment = *given;
    char text[MAX_REQUEST_BYTES + 1];
    snprintf(text, sizeof text, "%" PRId64 " %s %" PRId64, payment.number, payment.payee,
             payment.cents);

    Pipeline__Signed result = PIPELINE__SIGNED__INIT;
    result.payment = &payment;
    if (!device_sign(device, text, &result.signature))
        return wrong_thread(turn);
    return relive_forward_as(turn, next_stage(turn), &result.base);
}

/* ---- Store: durable, and all that is queued in one write ---- */

static relive_status store_all(const void *state, const relive_item *items, size_t count)
{
    (void)state;
    for (const relive_item *item = items; item < items + count; item++) {
        const Pipeline__Signed *entry =
            relive_message_as(item->message, &pipeline__signed__descriptor);
        if (!entry || !entry->payment) {
            relive_unhandled(item->turn); /* this item alone */
            continue;
        }
        relive_persist(item->turn, &entry->base); /* if it cannot, the whole batch fails */
        relive_reply(item->turn, &entry->base);
    }
    return RELIVE_OK;
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    Pipeline__Totals *totals = state;
    const Pipeline__Signed *entry = relive_message_as(event, &pipeline__signed__descriptor);
    if (!entry || !entry->payment ||
        __builtin_add_overflow(totals->cents, entry->payment->cents, &totals->cents))
        return relive_edit_fail(edit, "the payment cannot be added up");
    totals->payments++;
    return RELIVE_OK;
}

/* ---- The chain ---- */

struct bounds {
    relive_mailbox_policy entrance_policy;
    uint32_t entrance_capacity;
    relive_mailbox_policy inner_policy;
    uint32_t inner_capacity;
    relive_journal_options journal;
};

static const struct bounds bounded = {
    /* The time to live is for what was let in just before a slowdown. */
    .entrance_policy = {RELIVE_MAILBOX_POLICY_INIT, .target_wait_ms = PIPELINE_TARGET_WAIT_MS,
                        .time_to_live_ms = PIPELINE_TARGET_WAIT_MS * 5 / 4},
    .entrance_capacity = 256, /* until it has been held, parsing alone would set its pace */
    .inner_policy = {RELIVE_MAILBOX_POLICY_INIT, .when_full = RELIVE_HOLD},
    .inner_capacity = INNER_CAPACITY,
    .journal = {RELIVE_JOURNAL_OPTIONS_INIT, .max_uncommitted_bytes = UNCOMMITTED_BYTES},
};

static const struct bounds lifted = {
    .entrance_policy = {RELIVE_MAILBOX_POLICY_INIT, .max_bytes = SIZE_MAX},
    .entrance_capacity = UINT32_MAX,
    .inner_policy = {RELIVE_MAILBOX_POLICY_INIT, .max_bytes = SIZE_MAX},
    .inner_capacity = UINT32_MAX,
    .journal = {RELIVE_JOURNAL_OPTIONS_INIT},
};

static const relive_dispatcher device_thread = {RELIVE_DISPATCHER_INIT, .name = "device",
                                                .thread_per_actor = true};

static relive_status spawn_stages(struct pipeline *pipeline, const struct bounds *bounds,
                                  relive_error *error)
{
    const relive_props stages[] = {
        {RELIVE_PROPS_INIT, .stage = "parse", .receive = parse,
         .mailbox_policy = &bounds->entrance_policy, .mailbox_capacity = bounds->entrance_capacity},
        {RELIVE_PROPS_INIT, .stage = "validate", .receive = validate,
         .mailbox_policy = &bounds->inner_policy, .mailbox_capacity = bounds->inner_capacity},
        {RELIVE_PROPS_INIT, .stage = "sign", .receive = sign, .dispatcher = "device",
         .state_size = sizeof(struct device), .pre_start = open_device, .post_stop = close_device,
         .mailbox_policy = &bounds->inner_policy, .mailbox_capacity = bounds->inner_capacity},
    };
    /* From the last to the first, so that each can be given the next one's address. */
    relive_address next = relive_to_name(PIPELINE_LEDGER);
    relive_status status = RELIVE_OK;
    for (size_t i = sizeof stages / sizeof *stages; i-- > 0 && status == RELIVE_OK;) {
        const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .name = stages[i].stage,
                                              .argument = &next, .argument_size = sizeof next};
        status = relive_spawn(pipeline->system, &stages[i], &options, &pipeline->entrance, error);
        next = relive_to(pipeline->entrance);
    }
    return status;
}

static void log_errors(void *context, const relive_log_entry *entry)
{
    (void)context;
    if (entry->status != RELIVE_OK)
        fprintf(stderr, "pipeline: %s\n", entry->text);
}

relive_status pipeline_open(struct pipeline *pipeline, const char *store, bool is_bounded,
                            relive_error *error)
{
    static const ProtobufCMessageDescriptor *const events[] = {&pipeline__signed__descriptor, NULL};
    static const relive_dispatcher *const dispatchers[] = {&device_thread, NULL};
    const struct bounds *bounds = is_bounded ? &bounded : &lifted;
    *pipeline = (struct pipeline){.kinds = {&pipeline->ledger, NULL}};
    pipeline->ledger = (relive_kind){
        RELIVE_KIND_INIT,
        .name = "ledger",
        .state = &pipeline__totals__descriptor,
        .events = events,
        .decide_bulk = store_all,
        .batch_size = INNER_CAPACITY,
        .apply = apply,
        .snapshot_every = 100000,
        .mailbox_policy = &bounds->inner_policy,
        .mailbox_capacity = bounds->inner_capacity,
    };
    const relive_options options = {
        RELIVE_OPTIONS_INIT,        .store = store,    .kinds = pipeline->kinds,
        .dispatchers = dispatchers, .log = log_errors, .journal = &bounds->journal,
    };
    relive_status status = relive_open(&options, &pipeline->system, error);
    return status == RELIVE_OK ? spawn_stages(pipeline, bounds, error) : status;
}
