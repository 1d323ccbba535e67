/* A run's memory, its chances and its trace, and the tokens that payloads are made of. */
#include "tests/simulator/world.h"

#include "tests/support/support.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MARK_BYTES = 5
};

#define X(name, text) text,
const char *const promise_names[] = {PROMISES(X)};
#undef X
#define X(name) #name,
const char *const sight_names[] = {SIGHTS(X)};
#undef X

uint64_t simulate(uint64_t seed, uint64_t scatter, bool is_verbose, struct tally *tally)
{
    static struct job jobs[MAX_JOBS];
    static struct attempt attempts[MAX_ATTEMPTS];
    static struct event events[MAX_EVENTS];
    static struct node nodes[MAX_NODES];
    static struct world world;
    memset(nodes, 0, sizeof nodes);
    world = (struct world){.seed = seed,
                           .random = mix(1, seed),
                           .is_verbose = is_verbose,
                           .tally = tally,
                           .scatter = scatter,
                           .jobs = jobs,
                           .attempts = attempts,
                           .events = events,
                           .nodes = nodes};
    machine_init(&world);
    plan_draw(&world);
    life_run(&world);
    return world.trace;
}

unsigned below(struct world *world, unsigned bound)
{
    return (unsigned)random_below(&world->random, bound);
}

bool chance(struct world *world, unsigned thousandths)
{
    return thousandths && below(world, 1000) < thousandths;
}

bool fault(struct world *world, unsigned thousandths)
{
    return world->has_faults && !world->has_crashed && chance(world, thousandths);
}

uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    return hash ^ (hash >> 29);
}

void trace(struct world *world, const char *what, uint64_t first, uint64_t second)
{
    uint64_t hash = mix(mix(mix(world->trace, (uint64_t)world->manual.now_ns), first), second);
    for (const char *at = what; *at; at++)
        hash = hash * 31 + (uint8_t)*at;
    world->trace = hash;
    if (world->is_verbose)
        printf("# %10.3f ms %*s%s %" PRIu64 " %" PRIu64 "\n", (double)world->manual.now_ns / 1e6,
               2 * (int)world->manual.depth, "", what, first, second);
}

void broken(struct world *world, enum promise promise, const char *format, ...)
{
    printf("# seed %" PRIu64 " breaks \"%s\": ", world->seed, promise_names[promise]);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n");
    fflush(stdout);
    _exit(1);
}

uint32_t add_job(struct world *world, enum route route, int to, uint32_t parent)
{
    require(world, FINISHES, world->job_count + 1 < MAX_JOBS, "the jobs do not end");
    world->jobs[++world->job_count] =
        (struct job){.route = route, .to = to, .parent = parent, .life = world->life};
    static const char *const routes[] = {"new send: job, to",         "new blocking ask: job, to",
                                         "new tell: job, to",         "new ask: job, to",
                                         "new memory timer: job, to", "new post: job, to",
                                         "new timer: job, to",        "new effect: job, to"};
    trace(world, routes[route], world->job_count, (uint64_t)to);
    return world->job_count;
}

uint32_t add_attempt(struct world *world, const struct attempt *attempt)
{
    require(world, FINISHES, world->attempt_count + 1 < MAX_ATTEMPTS, "the attempts do not end");
    world->attempts[++world->attempt_count] = *attempt;
    static const char *const roles[] = {"attempt, job", "attempt, returned job",
                                        "attempt, parked job", "attempt, projected event",
                                        "attempt, answered job"};
    trace(world, roles[attempt->role], world->attempt_count, attempt->job);
    return world->attempt_count;
}

int node_named(const char *name)
{
    return (int)strtol(name + strcspn(name, "0123456789"), NULL, 10);
}

relive_address address_of(const struct world *world, int node)
{
    const struct node *target = &world->nodes[node];
    return target->species == PLAIN ? relive_to(target->ref) : relive_to_name(target->name);
}

struct token token_for(const char *mark, uint32_t number)
{
    struct token token = {{0}};
    memcpy(token.text, mark, MARK_BYTES);
    for (size_t i = TOKEN_BYTES; i-- > MARK_BYTES; number /= 10)
        token.text[i] = (char)('0' + number % 10);
    return token;
}

uint32_t token_in(const char *mark, struct slice bytes)
{
    const uint8_t *at = bytes.size ? memmem(bytes.data, bytes.size, mark, MARK_BYTES) : NULL;
    if (!at || (size_t)(at - bytes.data) + TOKEN_BYTES > bytes.size)
        return 0;
    uint32_t number = 0;
    for (size_t i = MARK_BYTES; i < TOKEN_BYTES; i++)
        number = number * 10 + (uint32_t)(at[i] - '0');
    return number;
}

struct slice bytes_of(const relive_message *message)
{
    size_t size = 0;
    const void *data = relive_message_data(message, &size);
    return rl_slice(data, size);
}

struct state state_after(struct state state, uint32_t attempt, unsigned index)
{
    return (struct state){state.seq + 1, mix(mix(state.hash, attempt), index)};
}
