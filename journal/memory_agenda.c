/* The agenda of the back end in memory. Reads bring it up to date. */
#include "journal/memory_store.h"

static relive_status catch_up(struct memory_store *store, relive_error *error)
{
    for (; store->folded < store->visible; store->folded++) {
        struct record record = rl_record_list_get(&store->log, store->folded);
        relive_status status = rl_agenda_tree_fold(
            &store->agenda, &record, store->log.places[store->folded].position, error);
        if (status != RELIVE_OK)
            return status;
    }
    return RELIVE_OK;
}

relive_status rl_memory_read_agenda(struct backend *backend, struct agenda_span *span,
                                    struct agenda_page *page, relive_error *error)
{
    struct memory_store *store = rl_memory_store_of(backend);
    pthread_mutex_lock(&store->lock);
    relive_status status = catch_up(store, error);
    while (status == RELIVE_OK && !span->more) {
        struct agenda_node *node = rl_agenda_tree_first(&store->agenda, span);
        if (!node)
            break;
        span->more = rl_span_is_full(span, page);
        if (!span->more)
            status = rl_span_take(span, &node->rank, rl_agenda_node_entry(node), page, error);
    }
    pthread_mutex_unlock(&store->lock);
    return status;
}
