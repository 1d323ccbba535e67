/* Filling loads of rows, sending each to the writer as one chain, and waiting for it to land. */
#include "recovery/import/cargo.h"

#include "base/error.h"
#include "base/table.h"
#include "journal/answers.h"
#include "journal/writer.h"
#include "recovery/import/memo.h"

enum {
    LOAD_ROWS = 4096,
    LOAD_BYTES = 1 << 20,
    LOADS_IN_BUDGET = 64, /* at least, so that a small budget is filled before it refuses */
    KEPT_DRAFT_BYTES = 2048,
    PREFETCH_ROWS = 8,
};

struct turn {
    struct draft draft;
    struct turn_request request;
    struct submission submission;
    struct slice actor;
    struct digest digest; /* of the actor */
};

struct load {
    struct turn opening, closing; /* the progress before the rows, and after */
    struct turn rows[LOAD_ROWS];
    size_t count;
    size_t bytes;
    struct arena texts; /* actors and ids */
    struct table ids;   /* of its rows */

    bool is_sent;
    struct latch landed;
    relive_error outcome; /* the writer's, until the latch opens */
};

struct cargo {
    const struct host *host;
    relive_journal *journal;
    struct writer *writer; /* NULL if it only counts */
    uint64_t failures;
    uint64_t *stored;
    size_t load_bytes;
    /* Each actor's highest number, which saves a search of the index for most rows. If it only
     * counts, the ids that it has seen. */
    struct memo memo;
    struct record_list scratch;

    bool has_key;
    struct agenda_key key;
    struct progress sent, added;

    struct load *filling, *other;
    struct load loads[2];
};

static void init_load(struct load *load, const struct allocator *allocator)
{
    load->opening.draft = load->closing.draft = rl_draft(allocator);
    for (size_t i = 0; i < LOAD_ROWS; i++)
        load->rows[i].draft = rl_draft(allocator);
    load->texts = rl_arena(allocator);
    load->ids = rl_table(allocator);
}

static relive_status prepare_to_write(struct cargo *cargo, relive_error *error)
{
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    relive_status status = relive_journal_describe(cargo->journal, &info, error);
    if (status != RELIVE_OK)
        return status;
    bool is_tight = info.max_bytes && info.max_bytes / LOADS_IN_BUDGET < LOAD_BYTES;
    cargo->load_bytes = is_tight ? info.max_bytes / LOADS_IN_BUDGET : LOAD_BYTES;
    return rl_writer_check_ready(cargo->writer, &cargo->failures, error);
}

relive_status rl_cargo_open(const struct host *host, relive_journal *journal, uint64_t *stored,
                            struct cargo **cargo, relive_error *error)
{
    struct cargo *opened = rl_allocate_zeroed(host->allocator, 1, sizeof *opened);
    if (!opened)
        return rl_no_memory(error);
    opened->host = host;
    opened->journal = journal;
    opened->writer = journal ? rl_journal_writer(journal) : NULL;
    opened->stored = stored;
    opened->scratch = rl_record_list(host->allocator);
    init_load(opened->filling = &opened->loads[0], host->allocator);
    init_load(opened->other = &opened->loads[1], host->allocator);
    relive_status status =
        rl_memo_init(&opened->memo, host->allocator) ? RELIVE_OK : rl_no_memory(error);
    if (status == RELIVE_OK && opened->writer)
        status = prepare_to_write(opened, error);
    if (status == RELIVE_OK)
        *cargo = opened;
    else
        rl_cargo_close(opened);
    return status;
}

/* ---- Landing ---- */

static void ignore_outcome(struct submission *first, const char *cause)
{
    (void)first;
    (void)cause;
}

/* The closing turn completes last, and shares the fate of the others. */
static void note_outcome(struct submission *next, const char *cause)
{
    while (next) {
        struct load *load = CONTAINER_OF(next, struct load, closing.submission);
        rl_error_set(&load->outcome, next->status, "%s", next->status == RELIVE_OK ? "" : cause);
        next = next->next; /* before the latch gives the memory back */
        rl_latch_open(&load->landed);
    }
}

static void prefetch_ahead(const struct cargo *cargo, const struct load *load, size_t index)
{
    if (index + PREFETCH_ROWS < load->count)
        rl_memo_prefetch(&cargo->memo, load->rows[index + PREFETCH_ROWS].digest);
}

/* The memo is read only for a stream that nobody holds, so the last to let go leaves it right. */
static void release_stream(struct cargo *cargo, struct turn *turn)
{
    if (!turn->request.stream)
        return;
    relive_head head = rl_stream_head(cargo->writer, turn->request.stream);
    bool is_plain = !head.deleted_to && !head.finished && head.seq <= UINT32_MAX;
    rl_memo_set(&cargo->memo, turn->digest, is_plain ? (uint32_t)head.seq : 0);
    rl_stream_close(cargo->writer, turn->request.stream);
    turn->request.stream = NULL;
}

/* Waits for it if it was sent, and empties it. */
static relive_status land(struct cargo *cargo, struct load *load, relive_error *error)
{
    relive_status status = RELIVE_OK;
    if (load->is_sent) {
        while (!rl_wait(cargo->host, &load->landed, DEADLINE_NEVER)) /* the writer holds it */
            continue;
        status = load->outcome.status;
        if (status == RELIVE_OK)
            *cargo->stored += load->count;
        else
            rl_error_copy(error, &load->outcome);
    }
    for (size_t i = 0; i < load->count; i++) {
        prefetch_ahead(cargo, load, i);
        release_stream(cargo, &load->rows[i]);
        if (load->rows[i].draft.sections.capacity > KEPT_DRAFT_BYTES)
            rl_draft_free(&load->rows[i].draft);
    }
    load->count = load->bytes = 0;
    load->is_sent = false;
    atomic_store(&load->landed.state, 0);
    rl_arena_reset(&load->texts);
    rl_table_clear(&load->ids);
    return status;
}

static void free_load(struct cargo *cargo, struct load *load)
{
    land(cargo, load, NULL);
    rl_draft_free(&load->opening.draft);
    rl_draft_free(&load->closing.draft);
    for (size_t i = 0; i < LOAD_ROWS; i++)
        rl_draft_free(&load->rows[i].draft);
    rl_arena_free(&load->texts);
    rl_table_free(&load->ids);
}

void rl_cargo_close(struct cargo *cargo)
{
    if (!cargo)
        return;
    free_load(cargo, cargo->other);
    free_load(cargo, cargo->filling);
    rl_memo_free(&cargo->memo);
    rl_record_list_free(&cargo->scratch);
    rl_release(cargo->host->allocator, cargo);
}

/* ---- Sending ---- */

static relive_status take_stream(struct cargo *cargo, struct turn *turn, relive_error *error)
{
    relive_status status = rl_stream_open(cargo->writer, turn->actor, &turn->request.stream, error);
    if (status != RELIVE_OK)
        return status;
    uint32_t seq = rl_memo_get(&cargo->memo, turn->digest);
    if (seq) {
        rl_stream_assume(cargo->writer, turn->request.stream, seq, cargo->failures);
        return RELIVE_OK;
    }
    relive_head head;
    uint64_t failures; /* if it has risen, the writer refuses the load */
    status = rl_stream_load(cargo->writer, turn->request.stream, &head, &failures, error);
    if (status == RELIVE_OK && head.finished)
        return rl_fail(error, RELIVE_CONFLICT,
                       QUOTED " is finished, and takes no more events; give another --kind",
                       (const char *)turn->actor.data);
    return status;
}

static void link_turn(const struct cargo *cargo, struct turn *turn, struct turn *next)
{
    turn->request.draft = &turn->draft;
    turn->request.expected_seq = RELIVE_ANY_SEQ;
    turn->request.failures = cargo->failures;
    turn->request.submission = &turn->submission;
    turn->request.next = next ? &next->request : NULL;
    turn->submission.complete = next ? ignore_outcome : note_outcome;
}

/* For a source with no name the turn stays empty, and is a barrier. */
static relive_status draft_progress(const struct cargo *cargo, struct turn *turn,
                                    struct progress progress, bool is_followed, relive_error *error)
{
    rl_draft_clear(&turn->draft);
    if (!cargo->has_key)
        return RELIVE_OK;
    turn->draft.flags = RECORD_SYSTEM;
    progress.is_followed = is_followed;
    return rl_progress_put(&turn->draft, &cargo->key, &progress, error);
}

static relive_status submit(struct cargo *cargo, struct load *load, relive_error *error)
{
    relive_status status = load->count ? rl_writer_check_budget(cargo->writer, error) : RELIVE_OK;
    if (status == RELIVE_OK)
        status = draft_progress(cargo, &load->opening, cargo->sent, true, error);
    if (status == RELIVE_OK)
        status = draft_progress(cargo, &load->closing, cargo->added, false, error);
    struct turn *last = &load->opening;
    for (size_t i = 0; i < load->count && status == RELIVE_OK; i++) {
        prefetch_ahead(cargo, load, i);
        status = take_stream(cargo, &load->rows[i], error);
        link_turn(cargo, last, &load->rows[i]);
        last = &load->rows[i];
    }
    if (status != RELIVE_OK)
        return status;
    link_turn(cargo, last, &load->closing);
    link_turn(cargo, &load->closing, NULL);
    rl_writer_submit_together(cargo->writer, &load->opening.request);
    load->is_sent = true;
    cargo->sent = cargo->added;
    return RELIVE_OK;
}

/* Sends the load that was filling, and lands the other to fill next. */
static relive_status send_load(struct cargo *cargo, relive_error *error)
{
    struct load *load = cargo->filling;
    relive_status status = submit(cargo, load, error);
    /* If the load before has failed, that is the cause of anything that went wrong with this. */
    relive_status earlier = land(cargo, cargo->other, error);
    cargo->filling = cargo->other;
    cargo->other = load;
    return earlier == RELIVE_OK ? status : earlier;
}

relive_status rl_cargo_flush(struct cargo *cargo, relive_error *error)
{
    if (!cargo->writer)
        return RELIVE_OK;
    bool has_moved = cargo->has_key && cargo->added.rows != cargo->sent.rows;
    relive_status status = cargo->filling->count || has_moved ? send_load(cargo, error) : RELIVE_OK;
    return status == RELIVE_OK ? land(cargo, cargo->other, error) : status;
}

/* ---- Filling ---- */

void rl_cargo_begin(struct cargo *cargo, const struct agenda_key *key, const struct progress *from)
{
    cargo->has_key = key != NULL;
    if (key)
        cargo->key = *key;
    cargo->sent = cargo->added = *from;
}

static uint64_t hash_of_id(const struct cargo_row *row)
{
    return rl_hash(row->id, rl_hash(row->actor, 0));
}

static bool holds_id(const struct load *load, const struct cargo_row *row, uint64_t hash)
{
    struct table_search search = rl_table_search(&load->ids, hash);
    for (const struct turn *turn; (turn = rl_table_match(&load->ids, &search));)
        if (rl_slice_equal(turn->draft.command_id, row->id) &&
            rl_slice_equal(turn->actor, row->actor))
            return true;
    return false;
}

static relive_status find_id(struct cargo *cargo, const struct cargo_row *row, bool *found,
                             relive_error *error)
{
    uint64_t hash = hash_of_id(row);
    if (cargo->writer) {
        *found = holds_id(cargo->filling, row, hash) || holds_id(cargo->other, row, hash);
    } else {
        const struct digest both = {hash, rl_hash(row->actor, rl_hash(row->id, 1))};
        *found = rl_memo_get(&cargo->memo, both);
        rl_memo_set(&cargo->memo, both, 1);
    }
    if (*found || !cargo->journal)
        return RELIVE_OK;
    struct stored_answer answer;
    relive_status status = rl_journal_find_answer(cargo->journal, row->actor, row->id,
                                                  &cargo->scratch, &answer, error);
    *found = answer.found;
    return status;
}

static relive_status draft_id(struct load *load, struct turn *turn, const struct cargo_row *row,
                              relive_error *error)
{
    const char *id = rl_arena_copy_text(&load->texts, row->id.data, row->id.size);
    if (!id)
        return rl_no_memory(error);
    relive_status status = rl_draft_set_answer(&turn->draft, rl_slice(id, row->id.size),
                                               LASTING_COMMAND_HASH, RELIVE_OK, NULL, NULL, error);
    if (status == RELIVE_OK && !rl_table_insert(&load->ids, hash_of_id(row), turn))
        return rl_no_memory(error);
    return status;
}

static relive_status draft_row(struct load *load, const struct cargo_row *row, relive_error *error)
{
    struct turn *turn = &load->rows[load->count];
    const char *actor = rl_arena_copy_text(&load->texts, row->actor.data, row->actor.size);
    if (!actor)
        return rl_no_memory(error);
    turn->actor = rl_slice(actor, row->actor.size);
    turn->digest = rl_digest(row->actor);
    rl_draft_clear(&turn->draft);
    relive_status status = rl_draft_add_event(&turn->draft, &row->event, NULL, row->time, error);
    if (status == RELIVE_OK && row->id.size)
        status = draft_id(load, turn, row, error);
    if (status != RELIVE_OK)
        return status;
    load->count++;
    load->bytes += turn->draft.sections.size + row->actor.size + row->id.size;
    return RELIVE_OK;
}

relive_status rl_cargo_add(struct cargo *cargo, const struct cargo_row *row,
                           const struct progress *after, bool *is_repeat, relive_error *error)
{
    *is_repeat = false;
    relive_status status = row->id.size ? find_id(cargo, row, is_repeat, error) : RELIVE_OK;
    if (status != RELIVE_OK)
        return status;
    if (!cargo->writer) {
        *cargo->stored += !*is_repeat;
        return RELIVE_OK;
    }
    struct load *load = cargo->filling;
    status = *is_repeat ? RELIVE_OK : draft_row(load, row, error);
    if (status != RELIVE_OK)
        return status;
    cargo->added = *after;
    bool is_full = load->count == LOAD_ROWS || load->bytes >= cargo->load_bytes;
    return is_full ? send_load(cargo, error) : RELIVE_OK;
}
