/* Projections' offsets, as the agenda stores them, and what they keep a trim from deleting.
 *
 * The key is LIST_OFFSETS and the digest of the projection's name. Only the holder of that shard
 * can store it, so any node that starts a projection leaves a claim: a placed entry of the same
 * owner and form, which keeps events from trims until an offset of its version is stored.
 *
 *     offset := u8 state, u8 must_clear, store id, u64 position, u64 generation, u32 version,
 *               u64 fingerprint, u64 error_at, text name, text error, sized kinds
 *     text   := varint size with the NUL, its bytes, the NUL
 *     kinds  := each with a NUL after it */
#ifndef RELIVE_RECOVERY_OFFSETS_H
#define RELIVE_RECOVERY_OFFSETS_H

#include "journal/agenda.h"

/* It borrows all that it points to. */
struct offset {
    const char *name;
    relive_bookmark bookmark; /* all up to its position is handled */
    uint64_t generation;      /* 0 stands for the position of the turn that stores it */
    uint32_t version;
    uint64_t fingerprint; /* of its filter and its receiver; 0 accepts any */
    struct slice kinds;   /* whose events it needs; empty for all */
    bool is_claim;
    bool must_clear;
    uint8_t state;     /* a relive_projection_state */
    const char *error; /* "" for none */
    int64_t error_at;
};

struct agenda_key rl_offset_key(const char *name);
relive_status rl_offset_put(struct draft *draft, const struct offset *offset, relive_error *error);
/* RELIVE_DAMAGED if it is malformed. */
relive_status rl_offset_parse(struct offset *offset, const struct agenda_entry *entry,
                              relive_error *error);
/* It points into the page. RELIVE_NOT_FOUND if there is none. */
relive_status rl_offset_get(relive_journal *journal, const char *name, struct agenda_page *page,
                            struct offset *offset, relive_error *error);

/* On a shared store, what rl_trims_hold does within a process. A turn that stores an offset or a
 * claim that needs more events than before also replaces the one entry of LIST_REWINDS. */
relive_status rl_offsets_note_rewind(struct draft *draft, relive_error *error);
/* Makes a guard of the draft: the database fails its commit if a rewind comes between this call and
 * that commit. Load the offsets after it. */
relive_status rl_offsets_guard(relive_journal *journal, struct draft *draft, relive_error *error);

/* All of a store's, by name, each before the claims of that name which still count. */
struct offsets {
    struct arena arena;
    struct offset *all;
    size_t count;
    size_t capacity;
};

/* Whatever it returns, `offsets` is to be freed. With RELIVE_DAMAGED it has those that could be
 * read, and nothing may be trimmed. Load them anew for each round of trims: a projection that is
 * started or reset needs more. */
relive_status rl_offsets_load(relive_journal *journal, struct offsets *offsets,
                              relive_error *error);
void rl_offsets_free(struct offsets *offsets);

struct need {
    uint64_t position;      /* events from here on must stay; UINT64_MAX if none must */
    const char *projection; /* which needs that one, or NULL. It lives as long as the offsets */
};

/* `actor` is an actor's name, or only its kind. It does no I/O. */
struct need rl_offsets_needed(const struct offsets *offsets, struct slice actor);

/* RELIVE_HISTORY_GONE if an actor that it follows had events deleted after its position. In a store
 * that has had any deletion, it reads the log from there to the first such. */
relive_status rl_offset_check_history(relive_journal *journal, struct offset offset,
                                      relive_error *error);

#endif
