/* Parents and children: being born, being told to stop or hold, and leaving the tree. */
#ifndef RELIVE_RUNTIME_CORE_FAMILY_H
#define RELIVE_RUNTIME_CORE_FAMILY_H

#include "runtime/core/class.h"
#include "runtime/core/courier.h"

struct birth {
    relive_ref parent; /* zero for a guardian */
    bool is_in_parents_turn;
    const struct actor_class *actor_class;
    struct slice name; /* checked; empty for none */
    void *argument;
    size_t argument_size;
    void *durable; /* for the cell's field of that name */
};

/* The new actor takes mail at once, and first runs when the caller passes its cell to rl_schedule.
 * With RELIVE_EXISTS, `actor` is whoever has the name. */
relive_status rl_family_add(relive_system *system, const struct birth *birth, struct cell **born,
                            relive_ref *actor, relive_error *error);

/* False for a guardian. */
bool rl_family_may_stop(relive_system *system, relive_ref actor);
/* From any thread. If its parent restarts, it first waits for this one to end. */
void rl_family_stop(struct courier *courier, relive_ref actor);
/* The same in the actor's own turn, unless it is a guardian. */
void rl_family_stop_self(struct courier *courier, struct cell *cell);
/* With the parent's family lock held. */
void rl_child_stop_locked(struct courier *courier, struct cell *child);
/* The same. Takes one hold on the cause. */
void rl_child_restart_locked(struct courier *courier, struct cell *child, struct failure *cause);
void rl_child_order_locked(struct courier *courier, struct cell *child, enum order order);

/* The rest is for the parent's own turns. */

/* Stops those that do not have one of the marks. */
void rl_children_stop(struct courier *courier, struct cell *cell, unsigned spared_marks);
void rl_children_mark(struct courier *courier, struct cell *cell, enum mark mark);
/* Restarts the survivors. */
void rl_children_restart(struct courier *courier, struct cell *cell, struct failure *cause);
/* Resumes those whose failure became their parent's. */
void rl_children_resume(struct courier *courier, struct cell *cell);
/* Holds or frees the children, as the actor's phase and its own hold require. */
void rl_children_update_hold(struct courier *courier, struct cell *cell);

/* In the child's last turn. It gives the cell back. */
void rl_family_leave(struct courier *courier, struct cell *cell);

#endif
