/* Running an operation as the owner, or through the owner. */
#include "cli/owner.h"

#include "base/error.h"
#include "cli/report.h"
#include "cli/store.h"

struct taker {
    struct control_call call;
    const struct owner_request *request;
    relive_error refusal;
};

static relive_status take_row(struct taker *taker, struct slice bytes)
{
    const struct owner_request *request = taker->request;
    if (taker->refusal.status != RELIVE_OK || !request->on_row)
        return taker->refusal.status;
    struct reader row = rl_reader(bytes);
    uint8_t tag = rl_read_u8(&row);
    relive_error error = {.message = "a row was refused"};
    error.status = request->on_row(request->context, tag, &row, &error);
    if (error.status == RELIVE_OK && row.failed)
        rl_error_set(&error, RELIVE_INVALID, "the store's owner sent a malformed row");
    if (error.status != RELIVE_OK)
        taker->refusal = error;
    return error.status;
}

static relive_status deliver_here(struct control_call *call, bool confirms, relive_error *error)
{
    (void)confirms;
    struct taker *taker = CONTAINER_OF(call, struct taker, call);
    relive_status status = take_row(taker, rl_buffer_slice(&call->row));
    return status == RELIVE_OK ? status : rl_fail(error, status, "%s", taker->refusal.message);
}

static relive_status run_here(struct taker *taker, const struct invocation *call,
                              relive_journal *journal, relive_error *error)
{
    taker->call = (struct control_call){
        .journal = journal,
        .kinds = call->kinds,
        .arguments = rl_reader(rl_buffer_slice(taker->request->arguments)),
        .row = rl_buffer(rl_system_allocator()),
        .deliver = deliver_here,
    };
    relive_status status = rl_control_run(&taker->call, taker->request->operation, error);
    if (status == RELIVE_OK)
        return relive_journal_close(journal, error);
    store_close(journal);
    return status;
}

relive_status owner_try(const struct invocation *call, const struct owner_request *request,
                        relive_error *error)
{
    if (request->arguments->failed)
        return rl_no_memory(error);
    struct taker taker = {.request = request};
    relive_journal *journal;
    relive_status status =
        store_try_open(call, request->only_reads ? RELIVE_READ : RELIVE_WRITE, &journal, error);
    if (status == RELIVE_OK)
        status = run_here(&taker, call, journal, error);
    if (taker.refusal.status == RELIVE_OK)
        return status;
    *error = taker.refusal;
    return error->status;
}

bool owner_run(const struct invocation *call, const struct owner_request *request)
{
    relive_error error;
    return report_check(owner_try(call, request, &error), &error);
}
