/* Remembers a number for each of millions of names, in at most 128 MB; then it forgets some. */
#ifndef RELIVE_RECOVERY_IMPORT_MEMO_H
#define RELIVE_RECOVERY_IMPORT_MEMO_H

#include "journal/agenda.h"

struct memo {
    const struct allocator *allocator;
    struct memo_slot *slots;
    unsigned bits;
};

/* False if memory runs out. */
bool rl_memo_init(struct memo *memo, const struct allocator *allocator);
/* Takes a zeroed one. */
void rl_memo_free(struct memo *memo);

/* Starts fetching what the two below will need. */
void rl_memo_prefetch(const struct memo *memo, struct digest name);
/* 0 if it has none. */
uint32_t rl_memo_get(const struct memo *memo, struct digest name);
/* 0 forgets the name. */
void rl_memo_set(struct memo *memo, struct digest name, uint32_t number);

#endif
