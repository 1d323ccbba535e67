/* Runs one trial, and checks what it leaves behind. */
#include "tests/faults/trial.h"

#include "base/manual_host.h"
#include "tests/faults/tally.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREPARED "../prepared"

struct trial trial;
_Thread_local relive_error last_error;

static struct trial prepared;
static struct manual_host manual;
static bool (*manual_wait)(const struct executor *executor, struct latch *latch, int64_t deadline);
static atomic_bool called[COUNT_OF(((const char *[]){PUBLIC_CALLS}))];

void note_public_call(int number)
{
    called[number] = true;
}

bool trial_has_called(size_t number)
{
    return called[number];
}

/* ---- The host ---- */

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
struct host __real_rl_system_host(void);
struct host __wrap_rl_system_host(void);

/* So the public calls themselves run on one thread, and the Nth call is always the same one. */
struct host __wrap_rl_system_host(void)
{
    return trial.has_threads ? __real_rl_system_host() : manual.host;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static bool wait_or_fail(const struct executor *executor, struct latch *latch, int64_t deadline)
{
    bool has_opened = manual_wait(executor, latch, deadline);
    if (!has_opened && deadline == DEADLINE_NEVER)
        FAIL("a wait would never end");
    return has_opened;
}

/* Each phase has its own random numbers, and begins later than the one before it ended. */
static void begin_phase(uint64_t schedule, int phase, bool has_threads)
{
    rl_manual_host_init(&manual, schedule * 3 + (uint64_t)phase);
    manual.wall_offset_us += (int64_t)phase * 3600 * 1000000;
    manual_wait = manual.executor.wait;
    manual.executor.wait = wait_or_fail;
    trial.has_threads = has_threads;
}

void trial_pause(uint32_t milliseconds)
{
    if (trial.has_threads)
        usleep(2000);
    else
        rl_manual_host_advance(&manual, milliseconds);
}

uint32_t trial_short_wait_ms(void)
{
    return trial.has_threads ? 10 : 1000;
}

/* ---- Judging ---- */

void trial_fail(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("# %s:%d, after a failed %s: ", strrchr(file, '/') + 1, line,
           inject_victim() ? inject_victim() : "nothing");
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n");
    fflush(stdout);
    _exit(1);
}

bool trial_judge(relive_status status, const char *message, const char *file, int line)
{
    if (status == RELIVE_OK)
        return true;
    if (trial.fault.is_shown)
        fprintf(stderr, "%s:%d: %s: %s\n", file, line, relive_status_name(status), message);
    bool is_fitting = status == RELIVE_NO_MEMORY || status == RELIVE_IO ||
                      (status >= RELIVE_FAILED && status <= RELIVE_CLOSED);
    if (!message[0] || (status != RELIVE_TIMEOUT && (!is_fitting || !inject_victim())))
        trial_fail(file, line, "%s: '%s'", relive_status_name(status), message);
    return false;
}

bool trial_judge_call(relive_status status, const char *file, int line)
{
    if (status != RELIVE_OK && last_error.message[0] && last_error.status != status)
        trial_fail(file, line, "it returns %s, but its error is %s: %s", relive_status_name(status),
                   relive_status_name(last_error.status), last_error.message);
    return trial_judge(status, last_error.message, file, line);
}

bool trial_may_retry(int tries, const char *file, int line)
{
    if (trial.fault.persists && inject_victim() && tries >= 1)
        return false;
    if (!trial.has_threads && tries == 100)
        trial_fail(file, line, "it never recovers: %s", last_error.message);
    trial_pause(50U << (tries < 4 ? tries : 4));
    return true;
}

void trial_check_answers(int *owed, size_t count)
{
    (void)SUCCEEDS(relive_shutdown(trial.system, PATIENCE_MS, &last_error));
    for (relive_answer *answer; (answer = relive_inbox_take(trial.inbox, 0));) {
        CHECK(answer->tag < count && owed[answer->tag] == 1);
        owed[answer->tag] = 0;
        if (JUDGE(answer->status, answer->error) && answer->seq > trial.acknowledged[0])
            trial.acknowledged[0] = answer->seq;
        relive_answer_free(answer);
    }
    for (size_t tag = 0; tag < count; tag++)
        CHECK(owed[tag] == 0);
    relive_counts counts = {RELIVE_COUNTS_INIT};
    MUST(relive_count(trial.system, &counts, &last_error));
    CHECK(counts.sent == counts.handled + counts.refused + counts.dead_letters && !counts.actors);
}

static relive_status read_metrics_once(void)
{
    relive_metrics *metrics;
    const char *text;
    relive_status status = relive_metrics_read(trial.system, &metrics, &last_error);
    if (status != RELIVE_OK)
        return status;
    CHECK(relive_histogram_quantile(metrics->dispatchers[0]->service_ns, 0.5) >= 0);
    status = relive_metrics_text(metrics, &text, NULL, &last_error);
    CHECK(status != RELIVE_OK || text[strlen(text) - 1] == '\n');
    relive_metrics_free(metrics);
    return status;
}

bool trial_read_metrics(void)
{
    DO(read_metrics_once());
    return true;
}

/* ---- Files ---- */

bool exists(const char *path)
{
    bool was_spared = inject_spares_me;
    inject_spares_me = true;
    bool is_there = access(path, F_OK) == 0;
    inject_spares_me = was_spared;
    return is_there;
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *place)
{
    (void)facts, (void)type, (void)place;
    return strcmp(path, ".") == 0 ? 0 : remove(path);
}

void remove_tree(const char *path)
{
    CHECK(!exists(path) || nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

void copy_tree(const char *from, const char *to)
{
    struct stat facts;
    CHECK(stat(from, &facts) == 0);
    if (S_ISREG(facts.st_mode)) {
        int source = open(from, O_RDONLY), target = open(to, O_WRONLY | O_CREAT, 0600);
        CHECK(sendfile(target, source, NULL, (size_t)facts.st_size) == facts.st_size);
        close(source);
        close(target);
        return;
    }
    DIR *folder = opendir(from);
    CHECK(folder && (exists(to) || mkdir(to, 0700) == 0));
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char source[PATH_MAX], target[PATH_MAX];
        snprintf(source, sizeof source, "%s/%s", from, entry->d_name);
        snprintf(target, sizeof target, "%s/%s", to, entry->d_name);
        if (entry->d_name[0] != '.')
            copy_tree(source, target);
    }
    closedir(folder);
}

void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "a");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

/* ---- A trial ---- */

void trial_close(void)
{
    relive_answer_free(trial.answer);
    relive_cursor_close(trial.cursor);
    relive_inbox_close(trial.inbox);
    if (trial.system)
        (void)SUCCEEDS(relive_close(trial.system, &last_error));
    else
        (void)SUCCEEDS(relive_journal_close(trial.journal, &last_error));
    trial.answer = NULL;
    trial.cursor = NULL;
    trial.inbox = NULL;
    trial.system = NULL;
    trial.journal = NULL;
}

void trial_prepare(const struct workload *workload)
{
    trial = (struct trial){0};
    remove_tree(".");
    remove_tree(PREPARED);
    begin_phase(0, 0, false);
    if (workload->prepare)
        workload->prepare();
    trial_close();
    copy_tree(".", PREPARED);
    prepared = trial;
}

static void check_for_leaks(struct holdings before)
{
    struct holdings after = inject_holdings();
    if (memcmp(&before, &after, sizeof after) == 0)
        return;
    printf("# leaked after a failed %s: %ld blocks, %ld mappings, %ld threads, %ld descriptors\n",
           inject_victim() ? inject_victim() : "nothing", after.blocks - before.blocks,
           after.mappings - before.mappings, after.threads - before.threads,
           after.descriptors - before.descriptors);
    fflush(stdout);
    /* A replay ends in full, for LeakSanitizer to say where the blocks came from. */
    (trial.fault.is_shown ? exit : _exit)(1);
}

long trial_run(const struct workload *workload, struct fault fault, uint64_t schedule)
{
    remove_tree(".");
    copy_tree(PREPARED, ".");
    trial = prepared;
    trial.fault = fault;
    begin_phase(schedule, 1, workload->needs_threads || fault.sort == FAULT_THREAD);

    struct holdings before = inject_holdings();
    inject_arm(fault);
    bool has_finished = workload->run();
    trial_close();
    long calls = inject_disarm();
    CHECK(has_finished || (fault.persists && inject_victim()));
    check_for_leaks(before);

    trial.fault.persists = false;
    begin_phase(schedule, 2, false);
    if (exists(STORE) || prepared.acknowledged[0] || trial.acknowledged[0])
        tally_check_store(STORE);
    if (workload->check)
        workload->check();
    trial_close();
    return calls;
}
