/* Power loss, for one workload: power WORKLOAD
 *
 * Each seed runs in a process of its own, so that a crash is reported like any failure. Threads
 * make each recording differ, so a failed run's records are kept, and RELIVE_SEED plays those. */
#include "outage.h"
#include "steps.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#define MEMORY_FOLDER "/dev/shm"
#define MEMORY_NEEDED (UINT64_C(1) << 30)

enum {
    EXTRA_SEEDS = 4 /* for what timing kept a run from reaching */
};

static const char *setting(const char *variable, const char *otherwise)
{
    const char *value = getenv(variable);
    return value && *value ? value : otherwise;
}

static struct phrase make_scratch(void)
{
    struct statvfs memory;
    bool has_room = statvfs(MEMORY_FOLDER, &memory) == 0 && access(MEMORY_FOLDER, W_OK) == 0 &&
                    memory.f_bavail * memory.f_frsize >= MEMORY_NEEDED;
    struct phrase path =
        phrase("%s/relive-power-XXXXXX", has_room ? MEMORY_FOLDER : setting("TMPDIR", "/tmp"));
    require(mkdtemp(path.text), "cannot create %s", path.text);
    return path;
}

static void copy_files(const char *from, const char *to)
{
    struct buffer names = list_folder(from);
    make_folder(to);
    for (size_t i = 0; i < LENGTH(struct phrase, &names); i++) {
        const char *name = ITEMS(struct phrase, &names)[i].text;
        struct buffer bytes = read_file(phrase("%s/%s", from, name).text);
        write_file(phrase("%s/%s", to, name).text, rl_buffer_slice(&bytes));
        rl_buffer_free(&bytes);
    }
    rl_buffer_free(&names);
}

static bool try_seed(const struct run_of_work *run)
{
    const char *failures = setting("RELIVE_POWER_FAILURES", ".");
    struct phrase scratch = make_scratch(), records = phrase("%s/" RECORDS_FOLDER, scratch.text);
    struct phrase kept = phrase("%s/power-%s-%" PRIu64, failures, run->workload->name, run->seed);
    make_folder(records.text);
    if (run->is_verbose && exists(kept.text)) {
        printf("# playing the records in %s; remove them to try a changed writer\n", kept.text);
        copy_files(kept.text, records.text);
    }
    (void)fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        require(chdir(scratch.text) == 0, "cannot enter %s", scratch.text);
        outage_run(run);
        exit(0);
    }
    int status;
    require(child > 0 && waitpid(child, &status, 0) == child, "cannot start a run");
    if (status != 0) {
        make_folder(failures);
        remove_tree(kept.text);
        copy_files(records.text, kept.text);
        printf("# failed (wait status %#x) at %s\n# the records are kept in %s\n"
               "# replay: RELIVE_SEED=%" PRIu64 " ./dev test power_%s\n",
               (unsigned)status, run->findings->doing.text, kept.text, run->seed,
               run->workload->name);
    }
    remove_tree(scratch.text);
    return status == 0;
}

static bool report_sights(unsigned wanted, unsigned seen)
{
    for (unsigned sight = 0; sight < SIGHTS; sight++)
        if (wanted & 1u << sight)
            printf("# %s %s\n", seen & 1u << sight ? "saw" : "NEVER SAW", sight_names[sight]);
    return !(wanted & ~seen);
}

int main(int count, char **arguments)
{
    require(count == 2, "usage: power WORKLOAD");
    const struct workload *workload = workload_named(arguments[1]);
    struct findings *findings =
        mmap(NULL, sizeof *findings, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(findings != MAP_FAILED, "out of memory");
    const char *replayed = setting("RELIVE_SEED", NULL);
    bool is_soak = strcmp(setting("RELIVE_SOAK", "0"), "1") == 0;
    struct run_of_work run = {
        .workload = workload,
        .seed = strtoull(replayed ? replayed : setting("RELIVE_FIRST_SEED", "1"), NULL, 10),
        .is_long = is_soak || replayed,
        .is_verbose = replayed,
        .findings = findings};

    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("1..%d\n", replayed ? 1 : 2);
    bool is_sound, goes_on;
    unsigned seeds = 0, extra_seeds = 0;
    do {
        is_sound = try_seed(&run);
        run.seed++;
        seeds++;
        goes_on = (is_soak && findings->images < workload->long_images) ||
                  (workload->sights & ~findings->sights && extra_seeds++ < EXTRA_SEEDS);
    } while (is_sound && goes_on && !replayed);
    printf("%s 1 - %s: every image keeps the promises\n", is_sound ? "ok" : "not ok",
           workload->name);
    bool has_reached = replayed || (is_sound && report_sights(workload->sights, findings->sights));
    if (!replayed)
        printf("%s 2 - %s: the workload reaches what it is for\n", has_reached ? "ok" : "not ok",
               workload->name);
    printf("# summary: %" PRIu64 " images (%" PRIu64 " during recovery) at %" PRIu64
           " points, %u seeds\n",
           findings->images, findings->second_images, findings->points, seeds);
    return !is_sound || !has_reached;
}
