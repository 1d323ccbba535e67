/* The functions of the back end's table that a survey needs; see journal/backend.h. */
#ifndef RELIVE_JOURNAL_LMDB_WEIGH_H
#define RELIVE_JOURNAL_LMDB_WEIGH_H

#include "journal/backend.h"

relive_status rl_store_weigh(struct backend *backend, struct space *space, relive_error *error);
relive_status rl_store_read_near(struct backend *backend, uint64_t after, struct record_list *list,
                                 relive_error *error);

#endif
