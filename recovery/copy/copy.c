/* Backing up and restoring, and what their steps share. */
#include "recovery/copy/copy.h"

#include "journal/agenda.h"
#include "journal/handle.h"
#include "journal/loss.h"
#include "recovery/copy/portable.h"

#include <inttypes.h>
#include <relive/backup.h>
#include <relive/recovery.h>

relive_status rl_copy_begin(struct copy *copy, uint64_t max_bytes, relive_error *error)
{
    struct load_plan plan = {.max_bytes = max_bytes, .is_scratch = copy->is_scratch};
    if (!copy->is_scratch)
        return rl_load_begin(copy->host, copy->location, &plan, &copy->load, error);
    uint64_t unique;
    rl_random(copy->host, &unique, sizeof unique);
    struct buffer path = rl_buffer(copy->host->allocator);
    rl_buffer_printf(&path, "%s/relive-%016" PRIx64, copy->location, unique);
    rl_buffer_append_u8(&path, 0);
    relive_status status =
        path.failed ? rl_no_memory(error)
                    : rl_load_begin(copy->host, (const char *)path.data, &plan, &copy->load, error);
    rl_buffer_free(&path);
    if (status != RELIVE_OK)
        return rl_context(error, status, "no working copy can be kept in " QUOTED " (set TMPDIR)",
                          copy->location);
    return RELIVE_OK;
}

relive_status rl_copy_begin_like(struct copy *copy, relive_journal *source, relive_error *error)
{
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    relive_error cause;
    relive_status status = relive_journal_describe(source, &info, &cause);
    /* Reading the log tells whether the damage is to more than the index. */
    if (status != RELIVE_OK && status != RELIVE_DAMAGED)
        return rl_fail(error, status, "%s", cause.message);
    return rl_copy_begin(copy, info.max_bytes, error);
}

relive_status rl_copy_snapshot(struct copy *copy, relive_journal *source,
                               const struct snapshot_entry *listed, struct buffer *content,
                               relive_error *error)
{
    if (listed->damaged)
        return rl_fail(error, RELIVE_DAMAGED, "a snapshot of " QUOTED " is damaged",
                       listed->name.size ? (const char *)listed->name.data : "an unknown actor");
    struct snapshot_entry entry;
    rl_buffer_clear(content);
    relive_status status = source->backend->table->read_snapshot(
        source->backend, listed->name, listed->seq, &entry, content, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "actor " QUOTED, (const char *)listed->name.data);
    return rl_load_snapshot(copy->load, &entry, rl_buffer_slice(content), error);
}

relive_status rl_copy_add(struct copy *copy, const struct record *record, uint64_t position,
                          int64_t recorded, relive_error *error)
{
    struct buffer bytes = rl_buffer(copy->host->allocator);
    rl_record_write(&bytes, record);
    relive_status status = bytes.failed ? rl_no_memory(error)
                                        : rl_load_record(copy->load, rl_buffer_slice(&bytes),
                                                         position, recorded, error);
    rl_buffer_free(&bytes);
    return status;
}

relive_status rl_copy_walk(relive_journal *source, placed_record_fn *each, void *context,
                           relive_error *error)
{
    struct record_list list = rl_record_list(source->host.allocator);
    relive_status status = RELIVE_OK;
    for (struct scan scan = {.more = true}; scan.more && status == RELIVE_OK;) {
        rl_record_list_clear(&list);
        status = source->backend->table->read_log(source->backend, &scan, &list, error);
        for (size_t i = 0; i < list.count && status == RELIVE_OK; i++) {
            struct record record = rl_record_list_get(&list, i);
            status = each(context, &record, &list.places[i], error);
        }
    }
    rl_record_list_free(&list);
    return status;
}

struct weighing {
    bool is_faulty;
    relive_error newer;
};

static void weigh_problem(void *context, const relive_problem *problem)
{
    struct weighing *weighing = context;
    if (problem->status == RELIVE_NEWER_FORMAT)
        rl_error_set(&weighing->newer, problem->status, "%s", problem->text);
    else
        weighing->is_faulty |= !problem->marked;
}

relive_status rl_copy_verify(const struct copy *copy, relive_error *error)
{
    struct weighing weighing = {0};
    relive_status status = relive_verify(copy->journal, NULL, weigh_problem, &weighing, error);
    if (status != RELIVE_DAMAGED || weighing.is_faulty)
        return status;
    if (weighing.newer.status != RELIVE_OK)
        rl_error_copy(error, &weighing.newer);
    return weighing.newer.status;
}

static relive_status verify(const struct copy *copy, struct totals *totals, relive_error *error)
{
    struct backend *backend = copy->journal->backend;
    relive_status status = rl_copy_verify(copy, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "the copy fails verification");
    return backend->table->totals(backend, totals, error);
}

relive_status relive_backup(relive_journal *journal, const char *destination, uint64_t *position,
                            relive_error *error)
{
    if (!journal || !destination)
        return rl_null_argument(error, "a journal and a destination");
    struct copy copy = {.host = &journal->host, .location = destination};
    struct totals totals = {0};
    relive_error cause;
    relive_status status = rl_journal_check_may_wait(journal, &cause);
    if (status == RELIVE_OK)
        status = rl_copy_cut(&copy, journal, &cause);
    if (status == RELIVE_OK)
        status = verify(&copy, &totals, &cause);
    if (status == RELIVE_OK)
        status = rl_load_publish(copy.load, &cause);
    rl_load_free(copy.load);
    if (status != RELIVE_OK)
        return rl_fail(error, status, "no backup was made: %s", cause.message);
    if (position)
        *position = totals.position;
    return RELIVE_OK;
}

static relive_status count_entry(void *count, const struct agenda_entry *entry, relive_error *error)
{
    (void)error;
    /* An effect is two entries. */
    *(uint64_t *)count += entry->key.list != LIST_EFFECTS || entry->key.major == 0;
    return RELIVE_OK;
}

static relive_status count_pending(relive_journal *journal, struct restored *restored,
                                   relive_error *error)
{
    const struct {
        uint8_t list;
        uint64_t *count;
    } lists[] = {{LIST_TIMERS, &restored->timers},
                 {LIST_MESSAGES, &restored->messages},
                 {LIST_EFFECTS, &restored->effects},
                 {LIST_OFFSETS, &restored->projections}};
    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < COUNT_OF(lists) && status == RELIVE_OK; i++)
        status = rl_agenda_walk(journal, (struct agenda_scan){.key.list = lists[i].list},
                                count_entry, lists[i].count, error);
    return status;
}

static relive_status read_source(const struct restore *restore, struct copy *copy,
                                 relive_error *error)
{
    return restore->backup ? rl_copy_cut(copy, restore->backup, error)
                           : rl_copy_export(copy, restore->descriptor, restore->name, error);
}

/* What may be kept is known only once all is read, and a pipe cannot be read twice. */
static relive_status read_part(const struct restore *restore, struct copy *copy,
                               relive_error *error)
{
    struct copy whole = {.host = copy->host, .location = restore->scratch, .is_scratch = true};
    relive_status status = read_source(restore, &whole, error);
    if (status == RELIVE_OK)
        status = rl_copy_rewound(copy, whole.journal, restore->position, error);
    rl_load_free(whole.load);
    return status;
}

relive_status rl_restore(const struct restore *restore, struct restored *restored,
                         relive_error *error)
{
    struct host host = rl_system_host();
    struct copy copy = {.host = &host, .location = restore->store};
    struct totals totals = {0};
    *restored = (struct restored){0};
    relive_status status = restore->has_position ? read_part(restore, &copy, error)
                                                 : read_source(restore, &copy, error);
    if (status == RELIVE_OK)
        status = verify(&copy, &totals, error);
    /* Work that salvage holds cannot be listed, and will not run. */
    if (status == RELIVE_OK && rl_loss_check_store(copy.journal->backend, host.allocator,
                                                   LOSS_HOLDS_AGENDA, NULL) != RELIVE_DAMAGED)
        status = count_pending(copy.journal, restored, error);
    if (status == RELIVE_OK)
        status = rl_load_publish(copy.load, error);
    rl_load_free(copy.load);
    restored->position = totals.position;
    restored->events = totals.events;
    return status == RELIVE_OK ? RELIVE_OK : rl_context(error, status, "nothing was restored");
}
