/* Fails the Nth call of each sort, once and from then on, in one group of workloads: faults GROUP.
 * The group "calls" checks that the workloads make every public call.
 *
 * Trials run in a child process, which is replaced when one fails, crashes or hangs. A seed is, in
 * decimal, the schedule and then WWSPNNNNNN: workload, sort, whether it persists, and N. */
#include "tests/faults/trial.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SHORT_POINTS = 20, /* for each workload and sort, once and persisting */
    MAX_FAILURES = 5,  /* the same */
    MAX_WORKLOADS = 100,
    CPU_SECONDS = 10,
    WALL_SECONDS = 120,
};

static const char *const sort_names[] = {"allocation", "I/O call", "thread"};
static const struct workload *workloads[MAX_WORKLOADS];
static size_t workload_count;

/* Shared with the child. */
struct sweep {
    size_t workload;
    uint64_t schedule;
    bool is_long;
    struct fault fault;
    long calls; /* without a fault */
    long stride;
    long fired[FAULT_SORTS];
};

static uint64_t number_from(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : 0;
}

static uint64_t seed_of(const struct sweep *sweep)
{
    uint64_t seed = sweep->schedule * MAX_WORKLOADS + sweep->workload;
    seed = (seed * 10 + sweep->fault.sort) * 10 + sweep->fault.persists;
    return seed * 1000000 + (uint64_t)sweep->fault.at;
}

static long run_in_time(const struct sweep *sweep)
{
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = CPU_SECONDS}, NULL);
    alarm(WALL_SECONDS);
    return trial_run(workloads[sweep->workload], sweep->fault, sweep->schedule);
}

static void run_trials(struct sweep *sweep)
{
    if (!sweep->fault.at) {
        sweep->calls = run_in_time(sweep);
        sweep->stride = sweep->is_long ? 1 : sweep->calls / SHORT_POINTS + 1;
        sweep->fault.at = 1 + (long)(seed_of(sweep) / 1000000 * 7919 % (uint64_t)sweep->stride);
    }
    /* On real threads a run can make more calls than the first did. */
    for (;; sweep->fault.at += sweep->stride) {
        run_in_time(sweep);
        if (inject_victim())
            sweep->fired[sweep->fault.sort]++;
        else if (sweep->fault.at > sweep->calls)
            return;
    }
}

static bool run_child(struct sweep *sweep)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        run_trials(sweep);
        _exit(0);
    }
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    if (status == 0)
        return true;
    if (WIFSIGNALED(status))
        printf("# %s\n", WTERMSIG(status) == SIGALRM || WTERMSIG(status) == SIGPROF
                             ? "it hangs"
                             : strsignal(WTERMSIG(status)));
    const struct workload *workload = workloads[sweep->workload];
    printf("# %s, %s %ld%s: RELIVE_SEED=%" PRIu64 " ./dev test faults_%s\n", workload->name,
           sort_names[sweep->fault.sort], sweep->fault.at, sweep->fault.persists ? " onwards" : "",
           seed_of(sweep), workload->group);
    return false;
}

static int sweep_workload(struct sweep *sweep)
{
    int total = 0;
    trial_prepare(workloads[sweep->workload]);
    for (int i = 0; i < FAULT_SORTS * 2; i++) {
        sweep->fault = (struct fault){.sort = (enum fault_sort)(i / 2), .persists = i % 2};
        for (int failures = 1; !run_child(sweep); failures++) {
            total++;
            if (!sweep->fault.at)
                return total;
            if (failures == MAX_FAILURES)
                break;
            sweep->fault.at += sweep->stride;
        }
    }
    return total;
}

static bool sweep_group(const char *group)
{
    struct sweep *sweep =
        mmap(NULL, sizeof *sweep, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(sweep != MAP_FAILED);
    sweep->is_long = number_from("RELIVE_SOAK");
    sweep->schedule = number_from("RELIVE_FIRST_SEED") % 1000000;
    int cases = 0, failures = 0;
    for (; sweep->workload < workload_count; sweep->workload++) {
        const struct workload *workload = workloads[sweep->workload];
        if (strcmp(workload->group, group) != 0 && strcmp(workload->name, group) != 0)
            continue;
        int failed = sweep_workload(sweep);
        printf("%s %d - %s\n", failed ? "not ok" : "ok", ++cases, workload->name);
        failures += failed;
    }
    printf("1..%d\n# summary: %d workloads survived %ld failed allocations, %ld I/O calls and %ld "
           "threads; %d trials failed\n",
           cases, cases, sweep->fired[FAULT_MEMORY], sweep->fired[FAULT_IO],
           sweep->fired[FAULT_THREAD], failures);
    return cases && !failures;
}

static bool replay(const char *group, uint64_t seed)
{
    size_t number = seed / 100000000 % MAX_WORKLOADS;
    const struct fault fault = {.sort = (enum fault_sort)(seed / 10000000 % 10),
                                .persists = seed / 1000000 % 10,
                                .at = (long)(seed % 1000000),
                                .is_shown = true};
    if (number >= workload_count || strcmp(workloads[number]->group, group) != 0) {
        printf("1..0 # SKIP the seed is not of this group\n");
        return true;
    }
    trial_prepare(workloads[number]);
    trial_run(workloads[number], fault, seed / 100000000 / MAX_WORKLOADS);
    printf("1..1\nok 1 - %s\n", workloads[number]->name);
    return true;
}

static bool check_calls(void)
{
    static const char *const names[] = {PUBLIC_CALLS};
    for (size_t i = 0; i < workload_count; i++) {
        trial_prepare(workloads[i]);
        trial_run(workloads[i], (struct fault){0}, 0);
    }
    size_t made = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        made += trial_has_called(i);
        if (!trial_has_called(i))
            printf("# no workload calls %s\n", names[i]);
    }
    printf("1..1\n%s 1 - the workloads make every public call\n",
           made == COUNT_OF(names) ? "ok" : "not ok");
    printf("# summary: %zu workloads make %zu of %zu public calls\n", workload_count, made,
           COUNT_OF(names));
    return made == COUNT_OF(names);
}

static bool run_group(const char *group)
{
    const struct workload *const lists[] = {journal_workloads, copy_workloads,    input_workloads,
                                            plain_workloads,   durable_workloads, control_workloads,
                                            kit_workloads};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const struct workload *workload = lists[i]; workload->name; workload++)
            workloads[workload_count++] = workload;
    if (getenv("RELIVE_SEED"))
        return replay(group, number_from("RELIVE_SEED"));
    return strcmp(group, "calls") == 0 ? check_calls() : sweep_group(group);
}

int main(int count, char **arguments)
{
    char in_memory[] = "/dev/shm/relive-faults-XXXXXX", on_disk[] = "/tmp/relive-faults-XXXXXX";
    const char *folder = mkdtemp(in_memory) ? in_memory : mkdtemp(on_disk);
    CHECK(count == 2 && folder && chdir(folder) == 0);
    CHECK(mkdir("trial", 0700) == 0 && chdir("trial") == 0);
    /* In a child, so that the folder goes however it ends. */
    pid_t child = fork();
    if (child == 0)
        return !run_group(arguments[1]);
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    remove_tree(folder);
    return status != 0;
}
