/* Death watch. A watch is its own notice: an envelope, made when the watch begins, that hangs on
 * the watched actor until that one ends. So a notice is never lost for want of memory. */
#ifndef RELIVE_RUNTIME_CORE_WATCH_H
#define RELIVE_RUNTIME_CORE_WATCH_H

#include "runtime/core/cell.h"

/* Hangs the notice on `notice->sender`, or delivers it if that actor has stopped. One that was
 * asked goes to its asker, any other to `notice->to`. */
void rl_watch_attach(struct courier *courier, struct envelope *notice);
/* Takes it off again. False if it is on its way already. */
bool rl_watch_withdraw(relive_system *system, struct envelope *notice);

/* The rest is for an actor's own turns. */

/* Whether a notice that came out of the mailbox is still wanted. Its watch ends. */
bool rl_watch_take(struct cell *cell, const struct envelope *notice);
void rl_watch_cancel(relive_system *system, struct cell *cell, relive_ref watched);
/* Of the children that do not have one of the marks. */
void rl_watch_cancel_children(relive_system *system, struct cell *cell, unsigned spared_marks);
void rl_watch_cancel_all(relive_system *system, struct cell *cell);
/* Takes the watches off an actor that has stopped. Later ones are told at once. */
struct envelope *rl_watch_detach(struct cell *cell);
struct envelope *rl_watch_detach_locked(struct cell *cell);
void rl_watch_notify(struct courier *courier, struct envelope *notices);

#endif
