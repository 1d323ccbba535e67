/* Which changes to the agenda a rewrite of the log must keep.
 *
 * A put goes once its entry is gone or replaced. A remove may go only if no put that it cancels can
 * stay, or deriving the agenda again would bring that entry back. */
#ifndef RELIVE_JOURNAL_AGENDA_SIEVE_H
#define RELIVE_JOURNAL_AGENDA_SIEVE_H

#include "journal/agenda.h"
#include "journal/record.h"

struct agenda_sieve {
    relive_journal *journal;
    bool keeps_removes; /* since earlier records may still hold puts that are dead */
    struct agenda_page page;
    struct buffer sections;
    struct buffer rewritten;
};

struct agenda_sieve rl_agenda_sieve(relive_journal *journal);
void rl_agenda_sieve_free(struct agenda_sieve *sieve);

/* Takes the changes that may go out of the record, which then lasts until the next call. */
relive_status rl_agenda_sift(struct agenda_sieve *sieve, struct record *record, uint64_t position,
                             relive_error *error);

#endif
