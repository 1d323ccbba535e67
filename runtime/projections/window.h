/* The messages of one projection that its actors have yet to consume. They are few, which is what
 * keeps a projection from copying the whole feed into a slow receiver's backlog. */
#ifndef RELIVE_RUNTIME_PROJECTIONS_WINDOW_H
#define RELIVE_RUNTIME_PROJECTIONS_WINDOW_H

#include "journal/agenda.h"

struct sent_letter {
    struct agenda_key key;
    uint64_t after; /* the projection has not handled anything past this position */
};

struct window {
    relive_journal *journal;
    struct agenda_page page;
    struct sent_letter *letters;
    size_t count;
    size_t capacity;
    struct agenda_scan scan; /* for those from before it was started; `more` until it has them */
};

/* Its journal has yet to be set. */
struct window rl_window(const struct allocator *allocator);
/* Forgets its letters, so that they have to be found again. */
void rl_window_restart(struct window *window);
void rl_window_free(struct window *window);

/* Looks through one page of the pending messages. */
relive_status rl_window_find(struct window *window, const char *projection, uint64_t generation,
                             relive_error *error);

/* For a letter that is the draft's put number `index`. False if memory runs out. */
bool rl_window_add(struct window *window, const char *to, uint32_t index, uint64_t event_position);
/* The turn that holds the last `count` letters is durable. */
void rl_window_place(struct window *window, size_t count, uint64_t position);

/* Drops the letters that were consumed: all of them, or as far as the first that is pending. */
relive_status rl_window_prune(struct window *window, bool all, relive_error *error);

/* The least of `position` and what its letters leave unhandled. */
uint64_t rl_window_handled(const struct window *window, uint64_t position);

#endif
