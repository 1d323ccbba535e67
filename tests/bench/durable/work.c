/* Generates the events. It runs inside the timed loops, so it stays clear of printf. */
#include "work.h"

#include "program.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static char *const memos[] = {
    "card payment, point of sale",  "standing order, household", "transfer from another bank",
    "cash withdrawal at a branch",  "monthly insurance premium", "interest for the last month",
    "repayment of a consumer loan", "direct debit, electricity",
};

/* The SplitMix64 finaliser. It is one to one, so references never repeat. */
static uint64_t mix(uint64_t value)
{
    value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
    return value ^ (value >> 31);
}

static size_t put_numbered(char *text, const char *prefix, uint64_t number)
{
    char *start = stpcpy(text, prefix);
    char *end = start + 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10)
        end++;
    *end = '\0';
    for (char *digit = end; digit > start; number /= 10)
        *--digit = (char)('0' + number % 10);
    return (size_t)(end - text);
}

static void put_hex(char *text, uint64_t bits)
{
    for (int i = 0; i < 16; i++, bits >>= 4)
        text[i] = "0123456789abcdef"[bits & 15];
}

size_t actor_name(uint64_t actor, char name[ACTOR_NAME_BYTES])
{
    return put_numbered(name, "account/", actor);
}

void work_open(struct work *work, uint64_t actors)
{
    *work = (struct work){.actors = actors, .seqs = allocate(actors, sizeof *work->seqs)};
}

void work_close(struct work *work)
{
    free(work->seqs);
}

static uint64_t random_for(uint64_t made, uint64_t word)
{
    return mix((made * 4 + word + 1) * UINT64_C(0x9e3779b97f4a7c15));
}

void work_next(struct work *work, struct item *item)
{
    enum {
        AHEAD = 16
    };
    /* A cache miss for each actor's number would be charged to the candidate. */
    if (work->made % AHEAD == 0 && work->actors > AHEAD)
        for (uint64_t i = 0; i < AHEAD; i++)
            __builtin_prefetch(&work->seqs[random_for(work->made + AHEAD + i, 0) % work->actors]);
    uint64_t random[4];
    for (uint64_t i = 0; i < 4; i++)
        random[i] = random_for(work->made, i);
    uint64_t actor = work->made < work->actors ? work->made : random[0] % work->actors;

    item->position = ++work->made;
    item->seq = ++work->seqs[actor];
    item->actor_number = actor;
    item->actor_size = actor_name(actor, item->actor);
    put_hex(item->reference, random[1]);
    put_hex(item->reference + 16, random[2]);
    item->reference[REFERENCE_DIGITS] = '\0';
    put_numbered(item->counterparty, "CZ650800", (random[3] >> 24) % 10000000000);

    item->event = (Ledger__Posted)LEDGER__POSTED__INIT;
    item->event.cents = (int64_t)(random[3] >> 3 & 0xfffff) + 1;
    item->event.booked_at = INT64_C(1700000000000000) + (int64_t)item->position * 1000;
    item->event.reference = item->reference;
    item->event.counterparty = item->counterparty;
    item->event.memo = memos[random[3] & 7];
}

void digest_add(struct digest *digest, const void *actor, size_t actor_size, uint64_t seq,
                const void *data, size_t size)
{
    digest->events++;
    digest->sum += XXH3_64bits_withSeed(data, size, XXH3_64bits_withSeed(actor, actor_size, seq));
}

void digest_add_next(struct digest *digest, uint64_t seq, const void *data, size_t size)
{
    if (seq != ++digest->events)
        die("a history is out of order");
    digest->sum += XXH3_64bits_withSeed(data, size, seq);
}
