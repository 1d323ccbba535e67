/* What must hold of a store after a power loss, for a reader and for the next owner. */
#include "check.h"

#include "base/hash.h"
#include "journal/journal.h"
#include "journal/lmdb/store.h"
#include "steps.h"

#include <relive/recovery.h>
#include <relive/schedule.h>
#include <stdio.h>
#include <sys/stat.h>

struct inspection {
    const struct model_of_turns *model;
    const struct promised_store *promised;
    const char *root;
    struct phrase path;
    relive_journal *journal;
    relive_head heads[ACTORS];
    unsigned sights;
};

/* Nothing here is damage, so the library has nothing to warn of. */
static void on_log(void *context, const relive_log_entry *entry)
{
    (void)context;
    require(entry->level == RELIVE_LOG_INFO, "the library logs: %s", entry->text);
}

static void on_problem(void *context, const relive_problem *problem)
{
    (void)context;
    fprintf(stderr, "verify: %s\n", problem->text);
}

static relive_status open_store(struct inspection *store, relive_access access, relive_error *error)
{
    relive_journal_options options = {RELIVE_JOURNAL_OPTIONS_INIT, .log = on_log,
                                      .ring_bytes = SMALL_RING_BYTES};
    return relive_journal_open(store->path.text, access, &options, &store->journal, error);
}

static void check_head(struct inspection *store, size_t actor)
{
    const struct promised_store *promised = store->promised;
    const char *name = actor_name(actor);
    relive_head *head = &store->heads[actor];
    relive_error error;
    require_ok(relive_journal_head(store->journal, name, head, &error));
    require(head->seq >= promised->acknowledged[actor],
            "%s is at %" PRIu64 ", but %" PRIu64 " was acknowledged", name, head->seq,
            promised->acknowledged[actor]);
    require(head->seq <= promised->offered[actor] &&
                model_rounds(store->model, actor, head->seq) <= MAX_ROUNDS,
            "%s is at %" PRIu64 ", where no turn that it was given ends", name, head->seq);
    enum certainty erased = actor == ERASED_ACTOR ? promised->erased : NEVER;
    require(erased == PERHAPS || head->erased == (erased == SURELY), "%s is%s erased", name,
            head->erased ? "" : " not");
    require(head->erased ? head->deleted_to == promised->erased_at
                         : head->deleted_to <= promised->trim_bound,
            "%s has lost its events up to %" PRIu64, name, head->deleted_to);
    if (head->seq > promised->acknowledged[actor])
        store->sights |= SIGHT(UNACKNOWLEDGED_TURN);
    if (head->deleted_to)
        store->sights |= head->erased ? SIGHT(ERASURE) : SIGHT(TRIM);
    if (head->seq && actor >= TALLIES)
        store->sights |= SIGHT(IMPORT);
}

/* The feed goes by the log, where replay goes by the index. */
static void check_feed(struct inspection *store)
{
    uint64_t reached[ACTORS], position = 0, retained = 0;
    for (size_t actor = 0; actor < ACTORS; actor++)
        reached[actor] = store->heads[actor].deleted_to;
    relive_cursor *feed;
    relive_error error;
    relive_status status;
    require_ok(relive_journal_feed(store->journal, NULL, &feed, &error));
    for (const relive_event *event;
         (status = relive_cursor_next(feed, &event, &error)) == RELIVE_OK; retained++) {
        size_t actor = actor_named(rl_slice_of(event->actor)), size;
        const void *data = relive_message_data(event->message, &size);
        require(actor < ACTORS && event->position > position && event->seq == ++reached[actor] &&
                    event->seq <= store->heads[actor].seq &&
                    rl_hash(rl_slice(data, size), 0) == store->model->hashes[actor][event->seq],
                "the feed's event %" PRIu64 " of %s is not the model's", event->seq, event->actor);
        position = event->position;
        if (size > SMALL_RING_BYTES / 2)
            store->sights |= SIGHT(LARGE_TURN);
    }
    require(status == RELIVE_END, "the feed fails: %s", error.message);
    relive_cursor_close(feed);
    for (size_t actor = 0; actor < ACTORS; actor++)
        require(reached[actor] == store->heads[actor].seq, "the feed lacks events of %s",
                actor_name(actor));
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    require_ok(relive_journal_describe(store->journal, &info, &error));
    require(info.events == retained, "it counts %" PRIu64 " events, and has %" PRIu64, info.events,
            retained);
}

static void check_state(struct inspection *store, size_t actor, bool no_snapshot)
{
    const char *name = actor_name(actor);
    const relive_head *head = &store->heads[actor];
    relive_replay_options options = {RELIVE_REPLAY_OPTIONS_INIT, .no_snapshot = no_snapshot};
    relive_replayed *replayed = NULL;
    relive_error error = {0};
    relive_status status = relive_replay(store->journal, relive_kind_of(tally_kinds, name), name,
                                         &options, &replayed, &error);
    bool is_trimmed = head->deleted_to && !head->erased;
    require(status == (!head->seq                  ? RELIVE_NOT_FOUND
                       : no_snapshot && is_trimmed ? RELIVE_HISTORY_GONE
                                                   : RELIVE_OK),
            "replaying %s gives status %d: %s", name, (int)status, error.message);
    if (status != RELIVE_OK)
        return;
    struct tally state =
        model_state(store->model, actor, head->erased ? head->deleted_to : 0, head->seq);
    require(replayed->seq == head->seq && memcmp(replayed->state, &state, sizeof state) == 0,
            "the state of %s, from snapshot %" PRIu64 ", is not the model's", name,
            replayed->snapshot_seq);
    if (replayed->snapshot_seq && !head->erased)
        store->sights |= SIGHT(SNAPSHOT_USED);
    relive_replayed_free(replayed);
}

static relive_status note_timer(void *context, const relive_timer *timer)
{
    *(int64_t *)context += timer->due - TIMER_BASE;
    return RELIVE_OK;
}

/* A turn's timer and its command id are there exactly if its events are. */
static void check_rest_of_turn(struct inspection *store, size_t actor)
{
    const char *name = actor_name(actor);
    const relive_head *head = &store->heads[actor];
    relive_error error;
    int64_t timer = 0;
    require_ok(relive_list_timers(store->journal, name, note_timer, &timer, &error));
    require((uint64_t)timer == (head->erased && head->deleted_to == head->seq ? 0 : head->seq),
            "%s is at %" PRIu64 ", and has the timer of %" PRId64, name, head->seq, timer);

    struct record_list scratch = rl_record_list(rl_system_allocator());
    size_t rounds = model_rounds(store->model, actor, head->seq);
    for (size_t round = rounds ? rounds - 1 : 0; round <= rounds; round++) {
        struct stored_answer answer;
        struct phrase id = phrase("%zu", round);
        require_ok(rl_journal_find_answer(store->journal, rl_slice_of(name), rl_slice_of(id.text),
                                          &scratch, &answer, &error));
        require(answer.found == (round < rounds), "%s has taken %zu turns, and %s the id %zu", name,
                rounds, answer.found ? "knows" : "lacks", round);
    }
    rl_record_list_free(&scratch);
}

static void check_contents(struct inspection *store)
{
    uint64_t deleted = 0;
    for (size_t actor = 0; actor < ACTORS; actor++) {
        check_head(store, actor);
        check_state(store, actor, false);
        check_state(store, actor, true);
        if (store->promised->was_sent && actor < TALLIES)
            check_rest_of_turn(store, actor);
        deleted += store->heads[actor].deleted_to;
    }
    require(deleted >= store->promised->deleted,
            "%" PRIu64 " events are deleted, but %" PRIu64 " were said to be", deleted,
            store->promised->deleted);
    check_feed(store);
}

static void check_archive(struct inspection *store)
{
    struct phrase path = phrase("%s/" ARCHIVE_FILE, store->root);
    struct buffer lines = exists(path.text) ? read_file(path.text) : new_buffer();
    for (size_t actor = 0; actor < ACTORS; actor++) {
        const relive_head *head = &store->heads[actor];
        for (uint64_t seq = 1; !head->erased && seq <= head->deleted_to; seq++) {
            struct phrase key = phrase("\"%s\",\"seq\":%" PRIu64 ",", actor_name(actor), seq);
            require(lines.size && memmem(lines.data, lines.size, key.text, strlen(key.text)),
                    "event %" PRIu64 " of %s is deleted and not archived", seq, actor_name(actor));
            store->sights |= SIGHT(ARCHIVE);
        }
    }
    rl_buffer_free(&lines);
}

static void check_lacks(const char *path, struct slice secret)
{
    bool holds_names = is_folder(path);
    struct buffer contents = holds_names ? list_folder(path) : read_file(path);
    for (size_t i = 0; holds_names && i < LENGTH(struct phrase, &contents); i++)
        check_lacks(phrase("%s/%s", path, ITEMS(struct phrase, &contents)[i].text).text, secret);
    require(holds_names || !memmem(contents.data, contents.size, secret.data, secret.size),
            "the erasure was acknowledged, and %s holds an erased event", path);
    rl_buffer_free(&contents);
}

static void check_erased_bytes(struct inspection *store)
{
    struct buffer event = new_buffer();
    model_event(store->model, ERASED_ACTOR, store->promised->erased_at, &event);
    check_lacks(store->path.text, rl_buffer_slice(&event));
    rl_buffer_free(&event);
}

/* For a reader, in which nothing changes behind this. */
static unsigned look_inside(const struct inspection *store)
{
    const struct store *inside = rl_store_of(rl_journal_backend(store->journal));
    const struct generation *generation = inside->current;
    const struct manifest *manifest = &generation->index.manifest;
    struct path data = rl_folder_path(&inside->site.folder, generation->number, DATA_FILE);
    struct path next = rl_folder_path(&inside->site.folder, generation->number + 1, "");
    struct stat file;
    unsigned sights = manifest->count > 1 ? SIGHT(RUNS) : 0;
    for (size_t i = 0; i < manifest->count; i++)
        sights |= manifest->runs[i]->shape.level ? SIGHT(MERGE) : 0;
    if (stat(data.text, &file) == 0 && file.st_size > 4 * (off_t)SMALL_MAP_BYTES)
        sights |= SIGHT(MAP_GROWTH);
    return sights | (generation->state.ring_offset && !generation->state.clean ? SIGHT(MOVE) : 0) |
           (generation->state.pass.stretches ? SIGHT(RECLAIMING) : 0) |
           (generation->number > 1 ? SIGHT(COMPACTED) : 0) |
           (exists(next.text) ? SIGHT(TWO_GENERATIONS) : 0);
}

/* False if there is no store, and need be none. */
static bool check_as_reader(struct inspection *store)
{
    relive_error error;
    relive_status status = open_store(store, RELIVE_READ, &error);
    if (status == RELIVE_NOT_FOUND && store->promised->exists != SURELY)
        return false;
    require(status == RELIVE_OK, "a reader cannot open it: %s", error.message);
    check_contents(store);
    require_ok(relive_verify(store->journal, tally_kinds, on_problem, NULL, &error));
    store->sights |= look_inside(store);
    require_ok(relive_journal_close(store->journal, &error));
    if (store->promised->has_archive)
        check_archive(store);
    if (store->promised->erased == SURELY)
        check_erased_bytes(store);
    return true;
}

/* The owner must have all that a reader was shown and no more, and take another turn. */
static void check_as_owner(struct inspection *store, bool is_there)
{
    struct promised_store shown = is_there ? *store->promised : (struct promised_store){0};
    for (size_t actor = 0; actor < ACTORS; actor++)
        shown.acknowledged[actor] = shown.offered[actor] = store->heads[actor].seq;
    shown.erased = store->heads[ERASED_ACTOR].erased ? SURELY : NEVER;
    struct inspection owner = *store;
    owner.promised = &shown;

    relive_error error;
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    require_ok(open_store(&owner, is_there ? RELIVE_WRITE : RELIVE_CREATE, &error));
    require_ok(relive_journal_describe(owner.journal, &info, &error));
    if (info.turns_taken_over)
        store->sights |= SIGHT(RING_TAKEN_OVER);
    size_t writer = ACTORS - 1, round = model_rounds(store->model, writer, shown.offered[writer]);
    model_append(store->model, owner.journal, writer, round);
    shown.acknowledged[writer] = shown.offered[writer] = store->model->seq_after[writer][round + 1];
    require_ok(relive_journal_close(owner.journal, &error));
    shown.exists = SURELY;
    check_as_reader(&owner);
}

unsigned check_image(const struct promises *promises, const char *root)
{
    static const unsigned sight_of_place[PLACES] = {0, SIGHT(BACKUP), SIGHT(RESTORED)};
    unsigned sights = 0;
    for (enum store_role place = STORE; place < PLACES; place++) {
        struct inspection store = {.model = promises->model,
                                   .promised = &promises->stores[place],
                                   .root = root,
                                   .path = phrase("%s/%s", root, place_name(place))};
        if (store.promised->exists == NEVER)
            continue;
        bool is_there = check_as_reader(&store);
        if (place == promises->step->place)
            check_as_owner(&store, is_there);
        sights |= store.sights | (is_there ? sight_of_place[place] : SIGHT(NO_STORE));
    }
    return sights;
}
