/* Damage to LMDB's own pages is found before it misleads, and mended where the log is intact. */
#include "tests/journal/lmdb/rig.h"

#include "journal/lmdb/layout.h"
#include "journal/lmdb/store.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    SNAPSHOTS = 12,
    SNAPSHOT_BYTES = 900,
    FLAGS = offsetof(struct page_header, flags),
    LOWER = offsetof(struct page_header, lower),
    UPPER = offsetof(struct page_header, upper),
};

#define DATA SECOND "/data.mdb"

static void make_store(struct rig *rig)
{
    relive_error error;
    start_over(rig);
    rig->settings.check_pages = false;
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, SNAPSHOTS, 120);
    compact_store(rig, 100);
    commit_turns(rig, 0, SNAPSHOTS, 240);
    for (size_t actor = 0; actor < SNAPSHOTS; actor++)
        assert_ok(try_snapshot(rig, actor, 5, SNAPSHOT_BYTES, &error));
    close_store(rig);
}

static void read_data(struct rig *rig, size_t offset, void *bytes, size_t size)
{
    int descriptor = open(file_path(rig, DATA), O_RDONLY);
    assert_int_equal(pread(descriptor, bytes, size, (off_t)offset), size);
    close(descriptor);
}

static void write_data(struct rig *rig, size_t offset, const void *bytes, size_t size)
{
    int descriptor = open(file_path(rig, DATA), O_WRONLY);
    assert_int_equal(pwrite(descriptor, bytes, size, (off_t)offset), size);
    close(descriptor);
}

static struct meta_page newest_meta(struct rig *rig)
{
    struct meta_page metas[2];
    read_data(rig, 0, &metas[0], sizeof *metas);
    read_data(rig, PAGE, &metas[1], sizeof *metas);
    return metas[metas[1].transaction > metas[0].transaction];
}

/* Where in the file a page's node is. */
static size_t node_of(struct rig *rig, size_t page, size_t index)
{
    uint16_t at;
    read_data(rig, page * PAGE + sizeof(struct page_header) + index * sizeof at, &at, sizeof at);
    return page * PAGE + at;
}

/* Where in the file the number of a table's root is. */
static size_t root_pointer(struct rig *rig, const char *table)
{
    char page[PAGE];
    size_t start = newest_meta(rig).tables.root * PAGE;
    read_data(rig, start, page, sizeof page);
    size_t upper = ((const uint8_t *)page)[UPPER] | (size_t)((const uint8_t *)page)[UPPER + 1] << 8;
    const char *name = memmem(page + upper, PAGE - upper, table, strlen(table));
    assert_non_null(name);
    return start + (size_t)(name - page) + strlen(table) + offsetof(struct tree, root);
}

static size_t root_of(struct rig *rig, const char *table)
{
    size_t root;
    if (!table)
        return newest_meta(rig).free.root;
    read_data(rig, root_pointer(rig, table), &root, sizeof root);
    return root;
}

static relive_status list_all(struct rig *rig, size_t *count, relive_error *error)
{
    struct snapshot_list list = rl_snapshot_list(&rig->faulty.allocator);
    relive_status status =
        rig->backend->table->list_snapshots(rig->backend, rl_slice(NULL, 0), &list, error);
    *count = list.count;
    rl_snapshot_list_free(&list);
    return status;
}

static void assert_mended(struct rig *rig)
{
    relive_error error;
    size_t count;
    commit_turns(rig, 0, SNAPSHOTS, 24);
    rig->settings.check_pages = false;
    open_store(rig, RELIVE_READ);
    assert_whole(rig);
    assert_ok(list_all(rig, &count, &error));
    assert_int_equal(count, SNAPSHOTS);
    assert_int_equal(check_snapshot(rig, 3, 5, SNAPSHOT_BYTES), RELIVE_OK);
    assert_int_equal(count_entries(rig->scratch.store), 2);
    assert_int_not_equal(access(file_path(rig, SECOND), F_OK), 0);
}

static void a_flip_in_any_field_of_a_page_header_is_mended_by_an_owner_that_checks(void **state)
{
    struct rig *rig = *state;
    const char *tables[] = {NULL, "log", "sealed", "snapshots", "index"};
    const size_t fields[] = {0, FLAGS, LOWER, UPPER};
    for (size_t trial = 0; trial < COUNT_OF(tables) * COUNT_OF(fields); trial++) {
        make_store(rig);
        size_t root = root_of(rig, tables[trial / COUNT_OF(fields)]);
        flip_byte(file_path(rig, DATA), root * PAGE + fields[trial % COUNT_OF(fields)]);
        rig->settings.check_pages = true;
        open_store(rig, RELIVE_WRITE);
        assert_mended(rig);
    }
}

static void a_branch_whose_key_runs_off_its_page_loses_nothing(void **state)
{
    struct rig *rig = *state;
    make_store(rig);
    size_t node = node_of(rig, root_of(rig, "snapshots"), 1);
    flip_byte(file_path(rig, DATA), node + offsetof(struct node, key_bytes) + 1);
    rig->settings.check_pages = true;
    open_store(rig, RELIVE_WRITE);
    assert_mended(rig);
}

static void free_a_page_of_the_log(struct rig *rig)
{
    size_t used = root_of(rig, "log");
    size_t list = node_of(rig, root_of(rig, NULL), 0) + sizeof(struct node) + sizeof(size_t);
    write_data(rig, list + sizeof(size_t), &used, sizeof used);
}

static void verify_finds_a_page_that_is_both_used_and_free_and_advises_compacting(void **state)
{
    struct rig *rig = *state;
    make_store(rig);
    free_a_page_of_the_log(rig);
    uint64_t before = fingerprint(rig);
    open_store(rig, RELIVE_READ);
    struct findings findings = verify_store(rig);
    assert_int_equal(findings.problems, 1);
    assert_int_equal(findings.spare, 1);
    assert_contains(findings.text, "both used and free");
    assert_contains(findings.text, "relive compact");
    assert_int_equal(fingerprint(rig), before);
    rig->settings.check_pages = true;
    open_store(rig, RELIVE_WRITE);
    assert_mended(rig);
}

static void a_listing_that_misses_snapshots_fails_and_compacting_brings_them_back(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    struct node node;
    uint16_t lower;
    size_t count;
    make_store(rig);
    read_data(rig, node_of(rig, root_of(rig, "snapshots"), 0), &node, sizeof node);
    read_data(rig, rl_node_child(&node) * PAGE + LOWER, &lower, sizeof lower);
    lower -= sizeof lower;
    write_data(rig, rl_node_child(&node) * PAGE + LOWER, &lower, sizeof lower);
    open_store(rig, RELIVE_WRITE);
    assert_status(list_all(rig, &count, &error), RELIVE_DAMAGED, &error);
    assert_contains(error.message, "11 snapshots");
    compact_store(rig, 100);
    assert_mended(rig);
}

static void commit_without_closing(struct rig *rig)
{
    open_store(rig, RELIVE_WRITE);
    commit_turns(rig, 0, SNAPSHOTS, 24);
}

static void a_flipped_pointer_of_the_index_stops_no_reader_and_the_next_owner_mends_it(void **state)
{
    struct rig *rig = *state;
    make_store(rig);
    run_and_kill(rig, commit_without_closing);
    flip_byte(file_path(rig, DATA), root_pointer(rig, "index") + 3);
    open_store(rig, RELIVE_READ);
    assert_int_equal(count_refusing(rig, SNAPSHOTS), 0);
    struct findings findings = verify_store(rig);
    assert_int_equal(findings.problems, 1);
    assert_int_equal(findings.derived, 1);
    open_store(rig, RELIVE_WRITE);
    assert_mended(rig);
}

static void broken_pages_that_hide_part_of_the_log_are_refused_and_left_alone(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    const char *tables[] = {"log", "sealed"};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        make_store(rig);
        flip_byte(file_path(rig, DATA), root_pointer(rig, tables[i]) + 3);
        uint64_t before = fingerprint(rig);
        rig->settings.check_pages = true;
        assert_status(try_open(rig, RELIVE_WRITE, &error), RELIVE_DAMAGED, &error);
        assert_contains(error.message, "backup");
        assert_int_equal(fingerprint(rig), before);
    }
}

static void read_until_killed(struct rig *rig)
{
    open_store(rig, RELIVE_READ);
    rig->acknowledged->finished = true;
    for (;;)
        pause();
}

static void a_closed_store_is_not_mended_under_a_reader(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    make_store(rig);
    free_a_page_of_the_log(rig);
    pid_t reader = start_child(rig, read_until_killed);
    while (!rig->acknowledged->finished)
        sched_yield();
    rig->settings.check_pages = true;
    relive_status status = try_open(rig, RELIVE_WRITE, &error);
    kill(reader, SIGKILL);
    await_child(reader);
    assert_status(status, RELIVE_OWNED, &error);
    assert_contains(error.message, "is reading it");
}

static void a_bad_page_further_on_costs_a_history_nothing_before_it(void **state)
{
    struct rig *rig = *state;
    const relive_access accesses[] = {RELIVE_READ, RELIVE_WRITE};
    for (size_t i = 0; i < COUNT_OF(accesses); i++) {
        make_store(rig);
        open_store(rig, accesses[i]);
        relive_error error;
        assert_int_equal(head_of(rig, 0, &error), 30);
        size_t flags = root_of(rig, "log") * PAGE + FLAGS;
        write_data(rig, flags, &(uint16_t){0}, sizeof(uint16_t));

        struct name name = name_of(0);
        struct subject subject = {.kind = SUBJECT_HISTORY, .name = rl_slice_of(name.text)};
        struct record_list list = rl_record_list(rl_system_allocator());
        struct scan scan = {.more = true};
        relive_status status = RELIVE_OK;
        while (status == RELIVE_OK && scan.more)
            status =
                rig->backend->table->read_subject(rig->backend, &subject, 1, &scan, &list, &error);
        size_t compacted = list.count;
        rl_record_list_free(&list);
        assert_int_equal(status, RELIVE_DAMAGED);
        assert_int_equal(compacted, 10);
        assert_int_equal(scan.first_damaged, rl_store_of(rig->backend)->current->sealed_to + 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_bad_page_further_on_costs_a_history_nothing_before_it),
        rig_test(a_flip_in_any_field_of_a_page_header_is_mended_by_an_owner_that_checks),
        rig_test(a_branch_whose_key_runs_off_its_page_loses_nothing),
        rig_test(verify_finds_a_page_that_is_both_used_and_free_and_advises_compacting),
        rig_test(a_listing_that_misses_snapshots_fails_and_compacting_brings_them_back),
        rig_test(a_flipped_pointer_of_the_index_stops_no_reader_and_the_next_owner_mends_it),
        rig_test(broken_pages_that_hide_part_of_the_log_are_refused_and_left_alone),
        rig_test(a_closed_store_is_not_mended_under_a_reader),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
