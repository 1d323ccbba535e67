/* Runs a target without libFuzzer, and reports in TAP.
 *
 *     fuzz_driver TARGET KEPT          its seeds, the inputs in KEPT/TARGET, and seeded mutations
 *     fuzz_driver TARGET --seeds TO    writes its seeds into a folder */
#include "tests/fuzz/fuzz.h"
#include "tests/support/support.h"

#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_SEEDS = 256,
    SOAK_FACTOR = 10,
    INPUT_PATIENCE_SECONDS = 120,
};

static const struct fuzz_target *target;
static struct slice seeds[MOST_SEEDS];
static size_t seed_count;

/* What the child is at, for its parent to tell if it dies in any way. */
static struct progress {
    char replay[PATH_MAX + 100];
    int passed;
} * progress;

struct mutant {
    uint8_t bytes[INPUT_MAX_BYTES];
    size_t size;
};

static void splice_in(struct mutant *mutant, size_t at, size_t removed, struct slice added)
{
    if (removed > mutant->size - at)
        removed = mutant->size - at;
    if (mutant->size - removed + added.size > sizeof mutant->bytes)
        return;
    memmove(mutant->bytes + at + added.size, mutant->bytes + at + removed,
            mutant->size - at - removed);
    rl_put_slice(mutant->bytes + at, added);
    mutant->size += added.size - removed;
}

static void mutate_once(struct mutant *mutant, uint64_t *random)
{
    static const char *const extremes[] = {"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
                                           "\xff\xff\xff\xff\x0f",
                                           "\x7f\xff\xff\xff\xff\xff\xff\xff",
                                           "9223372036854775808",
                                           "-1e999",
                                           "\\u0000",
                                           "\"",
                                           "\r\n"};
    size_t at = random_below(random, mutant->size + 1);
    uint8_t byte = at < mutant->size ? mutant->bytes[at] : 0;
    struct slice other = seeds[random_below(random, seed_count)];
    struct slice extreme = rl_slice_of(extremes[random_below(random, COUNT_OF(extremes))]);
    size_t from = random_below(random, other.size + 1);
    switch (random_below(random, 8)) {
    case 0:
        splice_in(mutant, at, 1 + random_below(random, 8), rl_slice(NULL, 0));
        return;
    case 1:
        splice_in(mutant, at, random_below(random, 2) ? extreme.size : 1, extreme);
        return;
    case 2:
        splice_in(mutant, at, 0,
                  rl_slice(other.data + from, random_below(random, other.size - from + 1)));
        return;
    case 3:
        byte = (uint8_t)random_below(random, 256);
        break;
    case 4:
        byte = (uint8_t)(byte + random_below(random, 5) - 2);
        break;
    default:
        byte ^= (uint8_t)(1U << random_below(random, 8));
    }
    splice_in(mutant, at, 1, rl_slice(&byte, 1));
}

static bool run_in_time(struct slice input)
{
    alarm(INPUT_PATIENCE_SECONDS);
    return run_target(target, input);
}

static bool run_mutation(uint64_t number, bool is_verbose)
{
    snprintf(progress->replay, sizeof progress->replay,
             "RELIVE_SEED=%" PRIu64 " ./dev test fuzz_%s", number, target->name);
    uint64_t random = number;
    static struct mutant mutant;
    struct slice seed = seeds[random_below(&random, seed_count)];
    mutant.size = (size_t)(rl_put_slice(mutant.bytes, seed) - mutant.bytes);
    for (uint64_t count = 1 + random_below(&random, 3); count; count--)
        mutate_once(&mutant, &random);
    for (size_t i = 0; is_verbose && i < mutant.size; i++)
        fprintf(stderr, "%02x%s", mutant.bytes[i], i + 1 < mutant.size ? "" : "\n");
    return run_in_time(rl_slice(mutant.bytes, mutant.size));
}

static void pass(const char *what)
{
    printf("ok %d - %s: %s\n", ++progress->passed, target->name, what);
}

static size_t run_kept(const char *folder)
{
    char pattern[PATH_MAX];
    glob_t found = {0};
    require(chdir(folder) == 0);
    snprintf(pattern, sizeof pattern, "%s/*", target->name);
    glob(pattern, 0, NULL, &found);
    size_t count = found.gl_pathc;
    for (size_t i = 0; i < count; i++) {
        snprintf(progress->replay, sizeof progress->replay, "./dev test fuzz_%s  # at %s",
                 target->name, found.gl_pathv[i]);
        struct buffer input = rl_buffer(rl_system_allocator());
        read_file(found.gl_pathv[i], &input);
        run_in_time(rl_buffer_slice(&input));
        rl_buffer_free(&input);
    }
    globfree(&found);
    return count;
}

static void run_all(const char *kept_folder)
{
    for (size_t i = 0; i < seed_count; i++)
        require(run_in_time(seeds[i]));
    pass("every seed is accepted");
    size_t kept = run_kept(kept_folder);
    pass("the inputs that once found faults find none");

    const char *alone = getenv("RELIVE_SEED"), *base = getenv("RELIVE_FIRST_SEED");
    uint64_t first = alone ? strtoull(alone, NULL, 10) : base ? strtoull(base, NULL, 10) : 1;
    unsigned count = alone ? 1 : target->mutations * (getenv("RELIVE_SOAK") ? SOAK_FACTOR : 1);
    unsigned accepted = 0;
    for (unsigned i = 0; i < count; i++)
        accepted += run_mutation(first + i, alone);
    /* Else the mutations stop at a checksum, or never reach what the parser reads. */
    require(alone || (accepted > 0 && accepted < count));
    pass("mutations keep every property");
    printf("# summary: %zu seeds, %zu kept inputs, %u mutations of which %u were accepted\n",
           seed_count, kept, count, accepted);
}

static void write_seeds(const char *folder)
{
    for (size_t i = 0; i < seed_count; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/seed-%zu", folder, i);
        write_file(path, seeds[i]);
    }
}

static void work(int count, char **arguments)
{
    struct buffer all = rl_buffer(rl_system_allocator());
    gather_seeds(target, &all);
    for (struct reader reader = rl_reader(rl_buffer_slice(&all)); reader.left; seed_count++) {
        require(seed_count < MOST_SEEDS);
        seeds[seed_count] = rl_read_sized(&reader);
    }
    if (count == 4) {
        write_seeds(arguments[3]);
    } else {
        puts("1..3");
        run_all(arguments[2]);
    }
    rl_buffer_free(&all);
}

int main(int count, char **arguments)
{
    target = find_target(count == 3 || count == 4 ? arguments[1] : NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(progress != MAP_FAILED);
    snprintf(progress->replay, sizeof progress->replay, "./dev test fuzz_%s", target->name);
    pid_t child = fork();
    if (child == 0) {
        work(count, arguments);
        return 0;
    }
    int ending;
    require(child > 0 && waitpid(child, &ending, 0) == child);
    if (ending == 0)
        return 0;
    bool is_stuck = WIFSIGNALED(ending) && WTERMSIG(ending) == SIGALRM;
    printf("not ok %d - %s %s\n# replay: %s\n", progress->passed + 1, target->name,
           is_stuck ? "does not end" : "failed", progress->replay);
    return 1;
}
