/* The journal as the rooms above see it: opening it on any host and back end, and looking things
 * up. Writing is in journal/writer.h. */
#ifndef RELIVE_JOURNAL_JOURNAL_H
#define RELIVE_JOURNAL_JOURNAL_H

#include "journal/backend.h"

/* As relive_journal_open. A log in `options` takes the place of the host's. */
relive_status rl_journal_open_on(const struct host *host, const char *store, relive_access access,
                                 const relive_journal_options *options, relive_journal **journal,
                                 relive_error *error);
/* The same for a writer that may be one node among several, where the store can be shared: if
 * `sole_reason` is NULL. Else that says why not, as in "it has spawned kinds". */
relive_status rl_journal_open_as(const struct host *host, const char *store, relive_access access,
                                 const relive_journal_options *options, const char *sole_reason,
                                 relive_journal **journal, relive_error *error);
/* The same over a back end that is open already. The journal owns it on success. */
relive_status rl_journal_adopt(const struct host *host, struct backend *backend,
                               relive_access access, const relive_journal_options *options,
                               relive_journal **journal, relive_error *error);

/* Chooses the back end for a new store, as opening does. */
relive_status rl_journal_start_loader(const struct host *host, const char *store,
                                      const struct load_plan *plan, struct loader **loader,
                                      relive_error *error);

const struct host *rl_journal_host(const relive_journal *journal);
struct backend *rl_journal_backend(const relive_journal *journal);
/* RELIVE_MISUSE, with a message, for NULL or a journal opened with RELIVE_READ. */
relive_status rl_journal_check_writable(const relive_journal *journal, relive_error *error);

/* As relive_journal_read, for a caller that has the head already, and may know that the range lies
 * wholly past a position (else 0). */
relive_status rl_journal_read_from(relive_journal *journal, struct slice name, relive_head head,
                                   const relive_range *range, uint64_t after_position,
                                   relive_cursor **cursor, relive_error *error);

/* As relive_cursor_next, for a step function, which a filter or deleted events must not keep for
 * long. Each record and each event that it looks at takes one off `budget`. When none is left it
 * returns RELIVE_OK and no event: call again, with more. */
relive_status rl_cursor_next_within(relive_cursor *cursor, size_t *budget,
                                    const relive_event **event, relive_error *error);

/* The answer that was stored with a command id. It points into the caller's list. */
struct stored_answer {
    bool found;
    bool is_erased; /* then it has no hash and no reply */
    uint64_t command_hash;
    relive_status status; /* RELIVE_OK or RELIVE_REJECTED */
    uint64_t seq;         /* the actor's highest after that turn */
    bool has_reply;
    relive_message reply; /* ready for rl_message_lend */
    struct slice rejection;
};

/* Looks among committed turns only: see rl_writer_may_hold_command. Clears `scratch` first. */
relive_status rl_journal_find_answer(relive_journal *journal, struct slice name, struct slice id,
                                     struct record_list *scratch, struct stored_answer *answer,
                                     relive_error *error);

/* The back end's own checks, then that every record parses, every turn ends, and each actor's
 * numbers run without a gap or a repeat. Problems go to `each`; it fails only if it cannot look. */
relive_status rl_journal_verify(relive_journal *journal, relive_problem_fn *each, void *context,
                                relive_error *error);

#endif
