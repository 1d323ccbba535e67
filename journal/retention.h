/* The journal's keeper, for a back end that reclaims in the background. */
#ifndef RELIVE_JOURNAL_RETENTION_H
#define RELIVE_JOURNAL_RETENTION_H

#include "journal/backend.h"

/* False if memory runs out. */
bool rl_keeper_init(struct keeper *keeper, relive_journal *journal);
/* Takes a zeroed one. */
void rl_keeper_free(struct keeper *keeper);

#endif
