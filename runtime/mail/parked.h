/* Changing a parked letter where no system runs. */
#ifndef RELIVE_RUNTIME_MAIL_PARKED_H
#define RELIVE_RUNTIME_MAIL_PARKED_H

#include <relive/journal.h>

/* As relive_retry_parked or relive_discard_parked, for one thread, on a journal that was opened
 * alone. The next system to open the store delivers what comes of it. */
relive_status rl_parked_change_alone(relive_journal *journal, const char *id, bool retries,
                                     relive_error *error);

#endif
