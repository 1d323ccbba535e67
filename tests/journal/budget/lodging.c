/* Writing, deleting and checking lodgers. */
#include "tests/journal/budget/lodging.h"

#include <errno.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>

struct sync_fault sync_fault;
struct lodging *the_lodging;

int faulty_fsync(int descriptor) __asm__("fsync");
int faulty_fdatasync(int descriptor) __asm__("fdatasync");

int faulty_fsync(int descriptor)
{
    (void)descriptor;
    if (sync_fault.countdown <= 0 || --sync_fault.countdown > 0)
        return 0;
    if (sync_fault.kills)
        raise(SIGKILL);
    errno = EIO;
    return -1;
}

int faulty_fdatasync(int descriptor)
{
    return faulty_fsync(descriptor);
}

static void hear_health(void *context, const relive_health_report *report)
{
    struct lodging *lodging = context;
    size_t used = strlen(lodging->healths);
    snprintf(lodging->healths + used, sizeof lodging->healths - used, "%s%s", used ? " " : "",
             relive_health_name(report->health));
    lodging->last_report = *report;
}

int lodging_set_up(void **state)
{
    struct lodging *lodging = the_lodging = calloc(1, sizeof *lodging);
    assert_non_null(lodging);
    set_up(state);
    lodging->rig = *state;
    lodging->options = (relive_journal_options){RELIVE_JOURNAL_OPTIONS_INIT, .health = hear_health,
                                                .health_context = lodging};
    lodging->event_bytes = 1000;
    sync_fault.countdown = 0;
    *state = lodging;
    return 0;
}

int lodging_tear_down(void **state)
{
    struct lodging *lodging = *state;
    close_lodging(lodging);
    *state = lodging->rig;
    free(lodging);
    return tear_down(state);
}

relive_status try_lodging(struct lodging *lodging, relive_access access, relive_error *error)
{
    return rl_journal_open_on(&lodging->rig->host, lodging->rig->scratch.store, access,
                              &lodging->options, &lodging->journal, error);
}

void open_lodging(struct lodging *lodging, relive_access access)
{
    relive_error error;
    close_lodging(lodging);
    assert_ok(try_lodging(lodging, access, &error));
}

void close_lodging(struct lodging *lodging)
{
    relive_error error;
    relive_journal *journal = lodging->journal;
    lodging->journal = NULL;
    assert_ok(relive_journal_close(journal, &error));
}

void let_reclaim(struct lodging *lodging)
{
    rl_manual_host_advance(&lodging->rig->manual, 2000);
}

static void fill_event(uint8_t *to, size_t size, size_t actor, uint64_t seq)
{
    uint64_t seed = (uint64_t)actor << 32 | seq;
    for (size_t i = 0; i < size; i += sizeof seed) {
        uint64_t word = random_below(&seed, UINT64_MAX);
        memcpy(to + i, &word, size - i < sizeof word ? size - i : sizeof word);
    }
}

struct lodger {
    struct name name;
    relive_raw raw;
    relive_new_event event;
};

relive_status try_lodge(struct lodging *lodging, size_t first, size_t count, uint64_t seq,
                        relive_error *error)
{
    size_t size = lodging->event_bytes;
    struct lodger *lodgers = calloc(count, sizeof *lodgers);
    relive_append *appends = calloc(count, sizeof *appends);
    uint8_t *contents = malloc(count * size);
    assert_true(lodgers && appends && contents);
    for (size_t i = 0; i < count; i++) {
        struct lodger *lodger = &lodgers[i];
        fill_event(contents + i * size, size, first + i, seq);
        lodger->name = name_of(first + i);
        lodger->raw = relive_bytes("note", contents + i * size, size);
        lodger->event = (relive_new_event){RELIVE_NEW_EVENT_INIT, .payload = &lodger->raw.base};
        appends[i] =
            (relive_append){RELIVE_APPEND_INIT, .actor = lodger->name.text, .expected_seq = seq - 1,
                            .events = &lodger->event, .event_count = 1};
    }
    relive_status status = relive_journal_append(lodging->journal, appends, count, error);
    free(contents);
    free(appends);
    free(lodgers);
    return status;
}

void lodge(struct lodging *lodging, size_t first, size_t count, uint64_t seq)
{
    relive_error error;
    assert_ok(try_lodge(lodging, first, count, seq, &error));
}

void evict(struct lodging *lodging, size_t first, size_t count, uint64_t to_seq)
{
    relive_error error;
    for (size_t actor = first; actor < first + count; actor++)
        assert_ok(relive_journal_delete(lodging->journal, name_of(actor).text, to_seq, &error));
}

void assert_event(const relive_event *event)
{
    size_t size;
    const void *data = relive_message_data(event->message, &size);
    uint8_t *expected = malloc(size);
    assert_non_null(expected);
    fill_event(expected, size, strtoul(strchr(event->actor, '/') + 1, NULL, 10), event->seq);
    bool is_equal = memcmp(data, expected, size) == 0;
    free(expected);
    assert_true(is_equal);
}

void assert_lodger(struct lodging *lodging, size_t actor, uint64_t deleted_to, uint64_t seq)
{
    relive_error error;
    relive_cursor *cursor;
    const relive_event *event;
    assert_ok(relive_journal_read(lodging->journal, name_of(actor).text, NULL, &cursor, &error));
    assert_int_equal(relive_cursor_head(cursor).seq, seq);
    assert_int_equal(relive_cursor_head(cursor).deleted_to, deleted_to);
    for (uint64_t next = deleted_to + 1; next <= seq; next++) {
        assert_ok(relive_cursor_next(cursor, &event, &error));
        assert_int_equal(event->seq, next);
        assert_event(event);
    }
    assert_status(relive_cursor_next(cursor, &event, &error), RELIVE_END, NULL);
    relive_cursor_close(cursor);
}

uint64_t drain_feed(relive_cursor *feed)
{
    relive_error error;
    const relive_event *event;
    relive_status status;
    uint64_t count = 0, position = relive_cursor_bookmark(feed).position;
    for (; (status = relive_cursor_next(feed, &event, &error)) == RELIVE_OK; count++) {
        assert_true(event->position > position);
        position = event->position;
        assert_event(event);
    }
    assert_status(status, RELIVE_END, &error);
    relive_cursor_close(feed);
    return count;
}

static void fail_on_problem(void *context, const relive_problem *problem)
{
    (void)context;
    fail_msg("verify: %s", problem->text);
}

void assert_verifies(struct lodging *lodging)
{
    relive_error error;
    assert_ok(rl_journal_verify(lodging->journal, fail_on_problem, NULL, &error));
}

void assert_sound(struct lodging *lodging, uint64_t events, uint64_t actors)
{
    relive_error error;
    relive_cursor *feed;
    assert_verifies(lodging);
    assert_ok(relive_journal_feed(lodging->journal, NULL, &feed, &error));
    assert_int_equal(drain_feed(feed), events);
    assert_int_equal(info_of(lodging).events, events);
    assert_int_equal(info_of(lodging).actors, actors);
}

relive_journal_info info_of(struct lodging *lodging)
{
    relive_error error;
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    assert_ok(relive_journal_describe(lodging->journal, &info, &error));
    return info;
}

static _Thread_local uint64_t bytes_seen;

static int add_size(const char *path, const struct stat *file, int type)
{
    (void)path;
    bytes_seen += type == FTW_NS ? 0 : (uint64_t)file->st_size;
    return 0;
}

uint64_t bytes_on_disk(const char *store)
{
    bytes_seen = 0;
    assert_int_equal(ftw(store, add_size, 4), 0);
    return bytes_seen;
}
