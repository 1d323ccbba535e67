/* Visiting every record of the log, or of one subject. */
#include "journal/walk.h"

#include "base/error.h"

/* Visits the list's records from `*index` on, as long as they lie before `end`. */
static relive_status visit(const struct walk *walk, const struct record_list *list, size_t *index,
                           uint64_t end, relive_error *error)
{
    relive_status status = RELIVE_OK;
    for (; status == RELIVE_OK && *index < list->count && list->places[*index].position < end;
         ++*index) {
        struct record record = rl_record_list_get(list, *index);
        status = walk->record(walk->context, &record, list->places[*index].position, error);
    }
    return status;
}

static relive_status walk_on(struct backend *backend, const struct walk *walk, struct scan *scan,
                             struct record_list *list, relive_error *error)
{
    relive_error cause;
    size_t index = 0;
    rl_record_list_clear(list);
    relive_status status =
        walk->subject ? backend->table->read_subject(backend, walk->subject, 0, scan, list, &cause)
                      : backend->table->read_log(backend, scan, list, &cause);
    if (status == RELIVE_DAMAGED && walk->damage) {
        status = visit(walk, list, &index, scan->first_damaged, error);
        if (status == RELIVE_OK)
            status = walk->damage(walk->context, scan, cause.message, error);
    } else if (status != RELIVE_OK) {
        return rl_fail(error, status, "%s", cause.message);
    }
    return status == RELIVE_OK ? visit(walk, list, &index, UINT64_MAX, error) : status;
}

relive_status rl_walk(struct backend *backend, const struct allocator *allocator,
                      const struct walk *walk, relive_error *error)
{
    struct record_list list = rl_record_list(allocator);
    struct scan scan = {.after = walk->after, .more = true};
    relive_status status = RELIVE_OK;
    while (status == RELIVE_OK && scan.more)
        status = walk_on(backend, walk, &scan, &list, error);
    rl_record_list_free(&list);
    return status;
}
