/* Keeping track of a projection's pending messages, by asking the agenda. */
#include "runtime/projections/window.h"

#include "base/error.h"
#include "runtime/mail/letter.h"
#include "runtime/projections/provenance.h"

enum {
    PAGE_ENTRIES = 1024
};

struct window rl_window(const struct allocator *allocator)
{
    return (struct window){.page = rl_agenda_page(allocator)};
}

void rl_window_restart(struct window *window)
{
    window->count = 0;
    window->scan = (struct agenda_scan){
        .order = AGENDA_BY_KEY, .key.list = LIST_MESSAGES, .limit = PAGE_ENTRIES, .more = true};
}

void rl_window_free(struct window *window)
{
    rl_release(window->page.arena.allocator, window->letters);
    rl_agenda_page_free(&window->page);
}

static bool push(struct window *window, struct sent_letter letter)
{
    struct sent_letter *letters =
        rl_grow_array(window->page.arena.allocator, window->letters, &window->capacity,
                      window->count + 1, sizeof letter);
    if (!letters)
        return false;
    window->letters = letters;
    letters[window->count++] = letter;
    return true;
}

/* False if memory runs out. What is malformed is for the post to report. */
static bool add_if_own(struct window *window, const struct agenda_entry *entry,
                       const char *projection, uint64_t generation)
{
    struct letter letter;
    if (!rl_letter_parse(&letter, entry->value) || letter.sort != LETTER_PROJECTED ||
        !letter.label || strcmp(letter.label, projection) != 0)
        return true;
    relive_event event;
    uint64_t sent_in;
    relive_status status =
        rl_provenance_lend(letter.extra, &sent_in, &event, &window->page.arena, NULL);
    if (status != RELIVE_OK)
        return status != RELIVE_NO_MEMORY;
    return push(window,
                (struct sent_letter){entry->key, sent_in == generation ? event.position - 1 : 0});
}

relive_status rl_window_find(struct window *window, const char *projection, uint64_t generation,
                             relive_error *error)
{
    relive_status status = rl_agenda_read(window->journal, &window->scan, &window->page, error);
    if (status != RELIVE_OK && status != RELIVE_DAMAGED)
        return status;
    for (size_t i = 0; i < window->page.count; i++) {
        if (!add_if_own(window, &window->page.entries[i], projection, generation)) {
            rl_window_restart(window);
            return rl_no_memory(error);
        }
    }
    return RELIVE_OK;
}

bool rl_window_add(struct window *window, const char *to, uint32_t index, uint64_t event_position)
{
    struct agenda_key key = {
        .list = LIST_MESSAGES, .owner = rl_digest(rl_slice_of(to)), .minor = index};
    return push(window, (struct sent_letter){key, event_position - 1});
}

void rl_window_place(struct window *window, size_t count, uint64_t position)
{
    for (size_t i = window->count - count; i < window->count; i++)
        window->letters[i].key.major = position;
}

static bool have_one_receiver(const struct sent_letter *a, const struct sent_letter *b)
{
    return a->key.owner.high == b->key.owner.high && a->key.owner.low == b->key.owner.low;
}

relive_status rl_window_prune(struct window *window, bool all, relive_error *error)
{
    relive_status status = RELIVE_OK;
    size_t kept = 0;
    for (size_t i = 0; i < window->count; i++) {
        const struct sent_letter *letter = &window->letters[i];
        /* A receiver takes its letters in order, so those behind a pending one are pending. */
        bool stays = status != RELIVE_OK ||
                     (kept && (!all || have_one_receiver(letter, &window->letters[kept - 1])));
        if (!stays) {
            status = rl_agenda_get(window->journal, &letter->key, &window->page, error);
            stays = status != RELIVE_OK || window->page.count;
        }
        if (stays)
            window->letters[kept++] = *letter;
    }
    window->count = kept;
    return status;
}

uint64_t rl_window_handled(const struct window *window, uint64_t position)
{
    for (size_t i = 0; i < window->count; i++)
        if (window->letters[i].after < position)
            position = window->letters[i].after;
    return position;
}
