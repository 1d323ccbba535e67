/* Checking that the log makes sense as turns and histories, whatever back end holds it. */
#include "journal/agenda/change.h"
#include "journal/census.h"
#include "journal/cursor.h"
#include "journal/lookup.h"
#include "journal/loss.h"
#include "journal/walk.h"

#include <inttypes.h>

struct check {
    relive_problem_fn *each;
    void *context;
    bool backend_told_damage; /* to the log itself, so that it need not be told twice */
    bool tells_marked;        /* the problem at hand is a loss that salvage has recorded */
    struct census census;
    struct deletion_cache deletions;
    struct arena scratch;
    const struct census_entry *unfinished; /* whose turn the last record left open */
};

static void tell(const struct check *check, const char *actor, uint64_t first_position,
                 uint64_t last_position, const char *format, ...) RELIVE_PRINTF(5, 6);

static void tell(const struct check *check, const char *actor, uint64_t first_position,
                 uint64_t last_position, const char *format, ...)
{
    relive_error text;
    va_list arguments;
    va_start(arguments, format);
    rl_error_set_list(&text, RELIVE_DAMAGED, format, arguments);
    va_end(arguments);
    relive_problem problem = {.status = RELIVE_DAMAGED,
                              .actor = actor,
                              .first_position = first_position,
                              .last_position = last_position,
                              .marked = check->tells_marked,
                              .text = text.message};
    check->each(check->context, &problem);
}

static void pass_on(void *context, const relive_problem *problem)
{
    struct check *check = context;
    if (problem->last_position && !problem->derived)
        check->backend_told_damage = true;
    check->each(check->context, problem);
}

/* As of now, since the owner may delete and compact while the check runs. 0 if damage hides it. */
static relive_status read_deleted_to(struct check *check, const struct census_entry *actor,
                                     uint64_t *deleted_to, relive_error *error)
{
    struct last_deletion last = {0};
    relive_status status = rl_deletion_cache_refresh(&check->deletions, error);
    if (status == RELIVE_OK)
        status = rl_deletion_cache_find(&check->deletions, rl_slice(actor->name, actor->name_size),
                                        &last, error);
    *deleted_to = last.deleted_to;
    return status == RELIVE_DAMAGED ? RELIVE_OK : status;
}

/* For when the next record is not the rest of an open turn. */
static relive_status check_turn_ended(struct check *check, relive_error *error)
{
    const struct census_entry *actor = check->unfinished;
    if (!actor)
        return RELIVE_OK;
    check->unfinished = NULL;
    uint64_t deleted_to;
    relive_status status = read_deleted_to(check, actor, &deleted_to, error);
    if (status == RELIVE_OK && deleted_to <= actor->head.seq)
        tell(check, actor->name, actor->position, actor->position,
             QUOTED ": the turn that holds event %" PRIu64 " never ends", actor->name,
             actor->head.seq);
    return status;
}

static relive_status check_numbers(struct check *check, const struct census_entry *actor,
                                   const struct record *record, uint64_t position,
                                   relive_error *error)
{
    uint64_t first_position = position - rl_record_positions(record) + 1;
    if (record->seq_before < actor->head.seq)
        tell(check, actor->name, first_position, position,
             QUOTED ": its numbers go back from %" PRIu64 " to %" PRIu64, actor->name,
             actor->head.seq, record->seq_before);
    if (record->seq_before <= actor->head.seq)
        return RELIVE_OK;
    uint64_t deleted_to;
    relive_status status = read_deleted_to(check, actor, &deleted_to, error);
    if (status == RELIVE_OK && deleted_to < record->seq_before) {
        uint64_t before = deleted_to > actor->head.seq ? deleted_to : actor->head.seq;
        struct marked_hole hole;
        status = rl_loss_find_hole(check->deletions.backend, check->scratch.allocator, record->name,
                                   before + 1, &hole, error);
        bool is_marked = hole.end >= record->seq_before;
        if (status != RELIVE_OK || (is_marked && hole.is_accepted))
            return status;
        struct span_text span = rl_span_text(before + 1, record->seq_before);
        check->tells_marked = is_marked;
        tell(check, actor->name, first_position, position, QUOTED ": its history lacks %s",
             actor->name, span.text);
        check->tells_marked = false;
    }
    return status;
}

static bool has_sound_changes(const struct record *record)
{
    struct reader sections = rl_reader(record->sections);
    bool has_any = false;
    for (struct agenda_change change; rl_change_read(&sections, 0, &change);)
        has_any = true;
    return !sections.failed && has_any == ((record->flags & RECORD_AGENDA) != 0);
}

/* What is wrong with the sections of an actor's record, or NULL. */
static const char *find_flaw(const struct record *record)
{
    struct reader sections = rl_reader(record->sections);
    uint64_t events = 0;
    for (struct stored_event event; rl_event_read(&sections, &event);)
        events++;
    if (sections.failed)
        return "a malformed section";
    if (events != record->event_count)
        return "another number of events than it says";
    if (!has_sound_changes(record))
        return "a malformed change to the agenda";
    struct deletion deletion;
    if ((record->flags & RECORD_DELETION) && !rl_record_deletion(record, &deletion))
        return "a malformed deletion";
    if (!(record->flags & RECORD_COMMAND))
        return NULL;
    struct slice id;
    struct stored_answer answer;
    if (!rl_record_command_id(record, &id))
        return "a malformed command id";
    if ((record->flags & RECORD_END) && !rl_record_answer(record, &answer))
        return "a malformed answer";
    return NULL;
}

static relive_status check_schema(struct check *check, const struct record *record,
                                  uint64_t position, relive_error *error)
{
    const ProtobufCMessageDescriptor *descriptor;
    relive_error cause;
    relive_status status = rl_record_schema(record, &check->scratch, &descriptor, &cause);
    rl_arena_reset(&check->scratch);
    if (status == RELIVE_NO_MEMORY)
        return rl_no_memory(error);
    if (status == RELIVE_OK)
        return status;
    rl_error_prefix(&cause, status, "the schema of " QUOTED " cannot be read",
                    (const char *)record->name.data);
    check->each(check->context, &(relive_problem){.status = status,
                                                  .first_position = position,
                                                  .last_position = position,
                                                  .text = cause.message});
    return RELIVE_OK;
}

/* A mark that holds is a problem until a later one accepts it. */
static relive_status check_mark(struct check *check, const struct record *record, uint64_t position,
                                relive_error *error)
{
    struct record_list scratch = rl_record_list(check->scratch.allocator);
    struct loss loss;
    relive_status status =
        rl_loss_find(check->deletions.backend, record->name, &scratch, &loss, error);
    if ((loss.flags & (LOSS_HOLDS | LOSS_HOLDS_AGENDA)) && scratch.places[0].position == position) {
        const char *actor = record->name.size ? (const char *)record->name.data : NULL;
        relive_error cause;
        rl_loss_explain(&loss, &cause);
        check->tells_marked = true;
        if (actor)
            tell(check, actor, position, position, QUOTED ": %s", actor, cause.message);
        else
            tell(check, NULL, position, position,
                 "since salvage, unknown actors or pending work are held; `relive recover STORE "
                 "--accept-loss all` goes on");
        check->tells_marked = false;
    }
    rl_record_list_free(&scratch);
    return status == RELIVE_DAMAGED ? RELIVE_OK : status;
}

static relive_status on_record(void *context, const struct record *record, uint64_t position,
                               relive_error *error)
{
    struct check *check = context;
    struct census_entry *actor = NULL;
    if (rl_census_counts(record) && !(actor = rl_census_find(&check->census, record->name)))
        return rl_no_memory(error);
    relive_status status = actor != check->unfinished ? check_turn_ended(check, error) : RELIVE_OK;
    if (status == RELIVE_OK && (record->flags & RECORD_LOSS))
        status = check_mark(check, record, position, error);
    if (status != RELIVE_OK)
        return status;
    if (!record->name.size && !has_sound_changes(record))
        tell(check, NULL, position, position,
             "the record at position %" PRIu64 " holds a malformed change to the agenda", position);
    if (record->flags & RECORD_SYSTEM)
        return record->name.size ? check_schema(check, record, position, error) : RELIVE_OK;

    const char *name = (const char *)record->name.data;
    const char *flaw = find_flaw(record);
    if (flaw)
        tell(check, name, position - rl_record_positions(record) + 1, position,
             QUOTED ": the record at position %" PRIu64 " holds %s", name, position, flaw);
    if (!actor)
        return RELIVE_OK;
    status = check_numbers(check, actor, record, position, error);
    rl_census_count(actor, record, position);
    check->unfinished = record->flags & RECORD_END ? NULL : actor;
    return status;
}

static relive_status on_damage(void *context, const struct scan *scan, const char *cause,
                               relive_error *error)
{
    struct check *check = context;
    if (!check->backend_told_damage)
        tell(check, NULL, scan->first_damaged, scan->last_damaged, "%s", cause);
    return check_turn_ended(check, error);
}

relive_status rl_journal_verify(relive_journal *journal, relive_problem_fn *each, void *context,
                                relive_error *error)
{
    const struct allocator *allocator = journal->host.allocator;
    struct check check = {.each = each,
                          .context = context,
                          .census = rl_census(allocator),
                          .deletions = rl_deletion_cache(journal->backend, allocator),
                          .scratch = rl_arena(allocator)};
    struct walk walk = {.record = on_record, .damage = on_damage, .context = &check};
    relive_status status =
        journal->backend->table->verify(journal->backend, pass_on, &check, error);
    if (status == RELIVE_OK)
        status = rl_walk(journal->backend, allocator, &walk, error);
    if (status == RELIVE_OK)
        status = check_turn_ended(&check, error);
    rl_arena_free(&check.scratch);
    rl_deletion_cache_free(&check.deletions);
    rl_census_free(&check.census);
    return status;
}
