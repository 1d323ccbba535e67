/* Telling a process that lives from one whose locks only a child of fork still holds.
 *
 * A lock belongs to an open file, which a child inherits. A pulse is a lock whose file is kept open
 * by nothing but a mapping that fork leaves out, so it ends with its process. Unlike a process id,
 * it also means something in another PID namespace. */
#ifndef RELIVE_JOURNAL_LMDB_PULSE_H
#define RELIVE_JOURNAL_LMDB_PULSE_H

#include <stdbool.h>
#include <stdint.h>

struct pulse;

/* On a file of the folder. Gives 0 or an errno; `pulse` is NULL unless that is a regular file. */
int rl_pulse_start(int folder, const char *name, struct pulse **pulse);
/* Takes NULL. */
void rl_pulse_stop(struct pulse *pulse);
/* False wherever there is doubt. */
bool rl_pulse_has_ended(int folder, const char *name, int64_t process);

#endif
