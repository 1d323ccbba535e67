/* Workloads that copy a store: backup, export, restore and salvage. */
#include "journal/lmdb/folder.h"
#include "recovery/check.h"
#include "recovery/copy/portable.h"
#include "tests/faults/tally.h"

#include <fcntl.h>
#include <unistd.h>

#define WRECK "wreck"
#define EXPORT "export.jsonl"

/* A copy has the same budget, and so a ring that is quick to make. */
static void prepare_source(void)
{
    const relive_journal_options options = {RELIVE_JOURNAL_OPTIONS_INIT, .max_bytes = 4 << 20};
    tally_prepare();
    MUST(relive_journal_open(STORE, RELIVE_WRITE, &options, &trial.journal, &last_error));
    trial_close();
}

/* A copy appears whole or not at all. One that is there after a failure is left for the check. */
static bool is_there(relive_status status)
{
    CHECK(status != RELIVE_OK || exists(COPY));
    return JUDGE(status, last_error.message) || exists(COPY);
}

static void check_copy(void)
{
    if (exists(COPY))
        tally_check_store(COPY);
}

static bool backup(void)
{
    if (!tally_open_journal(RELIVE_READ))
        return false;
    UNTIL(is_there(relive_backup(trial.journal, COPY, NULL, &last_error)));
    return true;
}

static char exported[65536], expected[sizeof exported];

static relive_status keep_line(void *context, struct slice line)
{
    (void)context;
    CHECK(strlen(exported) + line.size < sizeof exported);
    strncat(exported, (const char *)line.data, line.size);
    return RELIVE_OK;
}

static bool export_lines(void)
{
    if (!tally_open_journal(RELIVE_READ))
        return false;
    DO((exported[0] = 0, rl_export(trial.journal, ".", keep_line, NULL, &last_error)));
    return true;
}

static void prepare_export(void)
{
    prepare_source();
    export_lines();
    write_file(EXPORT, exported);
    memcpy(expected, exported, sizeof expected);
}

static bool export(void)
{
    if (!export_lines())
        return false;
    CHECK(strcmp(exported, expected) == 0);
    return true;
}

static relive_status restore_once(relive_journal *backup)
{
    struct restore request = {.backup = backup, .name = EXPORT, .store = COPY, .scratch = "."};
    struct restored restored;
    inject_spares_me = true;
    request.descriptor = open(EXPORT, O_RDONLY);
    inject_spares_me = false;
    relive_status status = rl_restore(&request, &restored, &last_error);
    close(request.descriptor);
    CHECK(status != RELIVE_OK || (restored.timers == 1 && restored.effects == 1));
    return status;
}

static bool restore_export(void)
{
    UNTIL(is_there(restore_once(NULL)));
    return true;
}

static bool restore_backup(void)
{
    if (!tally_open_journal(RELIVE_READ))
        return false;
    UNTIL(is_there(restore_once(trial.journal)));
    return true;
}

/* The store is whole, so a fault must not pass for a loss. */
static bool salvage(void)
{
    relive_salvage_result result = {RELIVE_SALVAGE_RESULT_INIT};
    relive_status status;
    UNTIL(is_there(status = relive_salvage(STORE, COPY, NULL, NULL, &result, &last_error)));
    CHECK(status != RELIVE_OK || (result.held == 0 && result.snapshots == 2));
    uint64_t accepted;
    DO(relive_accept_loss(COPY, NULL, &accepted, &last_error));
    CHECK(accepted == 0);
    return true;
}

static relive_salvage_result rescued;

static void spoil_note(const char *path)
{
    static char bytes[4 << 20];
    int file = open(path, O_RDWR);
    ssize_t size = read(file, bytes, sizeof bytes);
    static const char start[] = "\x08\x02\x12\xb7\x17n"; /* the amount 2, and a long note */
    for (ssize_t at = 0; at + (ssize_t)sizeof start < size; at++)
        if (memcmp(bytes + at, start, sizeof start - 1) == 0)
            CHECK(pwrite(file, "x", 1, at + (off_t)sizeof start) == 1);
    close(file);
}

/* The last event but one of tally/1 is lost. */
static void prepare_wreck(void)
{
    prepare_source();
    tally_open_journal(RELIVE_WRITE);
    tally_append(1, 1);
    trial_pause(1000);
    tally_append(1, 1);
    trial_close();
    CHECK(rename(STORE, WRECK) == 0);
    spoil_note(WRECK "/gen-000002/" DATA_FILE);
    spoil_note(WRECK "/gen-000002/" RING_FILE);
    memset(trial.acknowledged, 0, sizeof trial.acknowledged);
    rescued = (relive_salvage_result){RELIVE_SALVAGE_RESULT_INIT};
    MUST(relive_salvage(WRECK, COPY, NULL, NULL, &rescued, &last_error));
    CHECK(rescued.held > 0);
    remove_tree(COPY);
}

static bool salvage_wreck(void)
{
    relive_salvage_result result = {RELIVE_SALVAGE_RESULT_INIT};
    relive_status status;
    UNTIL(is_there(status = relive_salvage(WRECK, COPY, NULL, NULL, &result, &last_error)));
    CHECK(status != RELIVE_OK || memcmp(&result, &rescued, sizeof result) == 0);
    DO(relive_accept_loss(COPY, NULL, NULL, &last_error));
    return true;
}

static void check_rescue(void)
{
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    if (!exists(COPY))
        return;
    MUST(relive_accept_loss(COPY, NULL, NULL, &last_error));
    MUST(relive_journal_open(COPY, RELIVE_READ, NULL, &trial.journal, &last_error));
    MUST(relive_journal_describe(trial.journal, &info, &last_error));
    CHECK(info.events == rescued.events);
    for (int i = 0; i < ACTORS; i++)
        MUST(rl_check_recovery(trial.journal, tally_names[i], &last_error));
}

const struct workload copy_workloads[] = {
    {"copies", "backup", .run = backup, .prepare = prepare_source, .check = check_copy},
    {"copies", "export", .run = export, .prepare = prepare_export},
    {"copies", "restore_export", restore_export, .prepare = prepare_export, .check = check_copy},
    {"copies", "restore_backup", restore_backup, .prepare = prepare_export, .check = check_copy},
    {"copies", "salvage", .run = salvage, .prepare = prepare_source, .check = check_copy},
    {"copies", "salvage_wreck", salvage_wreck, .prepare = prepare_wreck, .check = check_rescue},
    {0},
};
