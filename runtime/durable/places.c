/* The bound on how many actors replay at once: each needs a place, or waits in line for one. */
#include "runtime/durable/actor.h"

static bool take_place_locked(struct places *places, struct durable *durable)
{
    durable->has_place = places->free > 0;
    places->free -= durable->has_place;
    return durable->has_place;
}

bool rl_durable_take_place(struct durables *durables, struct durable *durable)
{
    struct places *places = rl_kind_of_cell(durable->cell)->places;
    pthread_mutex_lock(&durables->lock);
    bool has_place = take_place_locked(places, durable);
    pthread_mutex_unlock(&durables->lock);
    return has_place;
}

void rl_durable_wait_for_place(struct cell *cell)
{
    struct durable *durable = cell->durable;
    struct durables *durables = rl_kind_of_cell(cell)->durables;
    durable->wants_place = false;
    struct places *places = rl_kind_of_cell(durable->cell)->places;
    pthread_mutex_lock(&durables->lock);
    bool has_place = take_place_locked(places, durable);
    if (!has_place) {
        cell->next_ready = NULL;
        *(places->first_waiting ? &places->last_waiting->next_ready : &places->first_waiting) =
            cell;
        places->last_waiting = cell;
    }
    pthread_mutex_unlock(&durables->lock);
    if (has_place)
        rl_schedule(NULL, cell);
}

void rl_durable_leave_place(struct durables *durables, struct durable *durable)
{
    if (!durable->has_place)
        return;
    durable->has_place = false;
    struct places *places = rl_kind_of_cell(durable->cell)->places;
    pthread_mutex_lock(&durables->lock);
    struct cell *next = places->first_waiting;
    if (next) {
        places->first_waiting = next->next_ready;
        ((struct durable *)next->durable)->has_place = true;
    } else {
        places->free++;
    }
    pthread_mutex_unlock(&durables->lock);
    if (next)
        rl_schedule(NULL, next);
}
