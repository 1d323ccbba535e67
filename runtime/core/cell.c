/* The table of cells: pages that are allocated on demand, and a list of free cells. */
#include "runtime/core/cell.h"

#include "base/error.h"

enum {
    READIED_AT_ONCE = 1 << FIRST_PAGE_BITS
};

void rl_cells_init(struct cells *cells, const struct host *host, uint32_t capacity)
{
    *cells = (struct cells){.allocator = host->allocator, .capacity = capacity};
    rl_random(host, &cells->first_generation, sizeof cells->first_generation);
    /* Never 0, and with at least three quarters of the generations still ahead. */
    cells->first_generation = cells->first_generation / 4 + 1;
}

void rl_cells_free(struct cells *cells)
{
    for (size_t i = 0; i < CELL_PAGES; i++)
        rl_release(cells->allocator, cells->allocations[i]);
}

uint32_t rl_cells_live(struct cells *cells)
{
    rl_lock(&cells->lock);
    uint32_t live = cells->live;
    rl_unlock(&cells->lock);
    return live;
}

static bool add_page(struct cells *cells, unsigned page)
{
    size_t size = sizeof(struct cell) << (page + FIRST_PAGE_BITS);
    uint8_t *memory = rl_allocate(cells->allocator, size + CACHE_LINE_BYTES);
    if (!memory)
        return false;
    rl_advise_random_access(memory, size);
    cells->allocations[page] = memory;
    cells->pages[page] = (void *)(memory + (-(uintptr_t)memory & (CACHE_LINE_BYTES - 1)));
    return true;
}

static bool ready_more(struct cells *cells)
{
    unsigned page = rl_cell_page(cells->used);
    if (!cells->pages[page] && !add_page(cells, page))
        return false;
    struct cell *first = &cells->pages[page][cells->used - rl_cell_page_start(page)];
    for (uint32_t i = 0; i < READIED_AT_ONCE; i++)
        first[i] = (struct cell){.generation = cells->first_generation,
                                 .index = cells->used + i,
                                 .scheduled = true,
                                 .closed = true};
    /* Pairs with the acquire in rl_cell_at. */
    atomic_store_explicit(&cells->ready, cells->used + READIED_AT_ONCE, memory_order_release);
    return true;
}

static relive_status take_locked(struct cells *cells, struct cell **cell, relive_error *error)
{
    if (cells->first_free) {
        *cell = cells->first_free;
        cells->first_free = (*cell)->next_ready;
        return RELIVE_OK;
    }
    if (cells->used == cells->capacity)
        return rl_fail(error, RELIVE_OVERLOADED,
                       "as many actors are alive as max_actors allows; stop some, or raise it");
    if (cells->used % READIED_AT_ONCE == 0 && !ready_more(cells))
        return rl_no_memory(error);
    *cell =
        rl_cell_at(cells, (relive_ref){(uint64_t)cells->first_generation << 32 | cells->used++});
    return RELIVE_OK;
}

relive_status rl_cell_take(struct cells *cells, struct cell **cell, relive_error *error)
{
    rl_lock(&cells->lock);
    relive_status status = take_locked(cells, cell, error);
    if (status == RELIVE_OK)
        cells->live++;
    rl_unlock(&cells->lock);
    return status;
}

void rl_cell_give_back(struct cells *cells, struct cell *cell)
{
    rl_lock(&cell->lock);
    uint32_t generation = ++cell->generation;
    uint32_t index = cell->index;
    char *name = cell->name == cell->short_name ? NULL : cell->name;
    void *argument = cell->owns_argument ? cell->argument : NULL;
    memset(&cell->mail, 0, sizeof *cell - offsetof(struct cell, mail));
    cell->index = index;
    cell->scheduled = true;
    cell->closed = true;
    rl_unlock(&cell->lock);
    rl_release(cells->allocator, name);
    rl_release(cells->allocator, argument);

    rl_lock(&cells->lock);
    cells->live--;
    /* A cell that has run out of generations is retired, or an old reference could reach it. */
    if (generation != UINT32_MAX) {
        cell->next_ready = cells->first_free;
        cells->first_free = cell;
    }
    rl_unlock(&cells->lock);
}

struct extras *rl_cell_extras(struct cell *cell, const struct allocator *allocator)
{
    if (!cell->extras) {
        cell->extras = rl_allocate(allocator, sizeof *cell->extras);
        if (cell->extras)
            *cell->extras =
                (struct extras){.timers = rl_table(allocator), .watches = rl_table(allocator)};
    }
    return cell->extras;
}
