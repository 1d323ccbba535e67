/* Upcasters: reading events of a type that the kind no longer writes. Room: recovery.
 *
 * An upcaster turns one stored event into any number of newer ones, each time it is read. Stored
 * bytes never change, and what it gives has the number, position, time and metadata of the stored
 * event. What it gives may have an upcaster too. It runs wherever `apply` does, on any thread and
 * on several at once, and must depend on nothing but its event. */
#ifndef RELIVE_UPCAST_H
#define RELIVE_UPCAST_H

#include <relive/journal.h>
#include <relive/kind.h>

RELIVE_BEGIN_DECLARATIONS

/* Lent to an upcaster until it returns, as its event is. */
typedef struct relive_upcasting relive_upcasting;
typedef relive_status relive_upcast_fn(relive_upcasting *upcasting, const relive_message *event);

/* A row of a kind's `upcasters`, which end in {0}. Write one with the macros below. */
struct relive_upcaster {
    const char *from;         /* a type that the kind does not list among its events */
    const char *to;           /* the same bytes under this type name, or... */
    relive_upcast_fn *upcast; /* ...whatever this emits */
};
/* clang-format off */
#define RELIVE_RENAME(from, to) {(from), (to), NULL}
#define RELIVE_UPCAST(from, function) {(from), NULL, (function)}
#define RELIVE_IGNORE(from) {(from), NULL, relive_upcast_to_none}
/* clang-format on */

/* Gives the next event in place of the stored one, and is done with it when it returns. If it
 * fails, so does the upcaster, whatever that returns. */
RELIVE_API relive_status relive_upcast_emit(relive_upcasting *upcasting,
                                            const ProtobufCMessage *event);
/* Says why the event cannot be read. Returns RELIVE_INCOMPATIBLE, for the upcaster to return. */
RELIVE_API relive_status relive_upcast_fail(relive_upcasting *upcasting, const char *format, ...)
    RELIVE_PRINTF(2, 3);
/* The upcaster that emits nothing. */
RELIVE_API relive_status relive_upcast_to_none(relive_upcasting *upcasting,
                                               const relive_message *event);

/* Runs on the caller's thread. The event and its message are lent until it returns. */
typedef relive_status relive_event_fn(void *context, const relive_event *event);

/* Gives `each` what a stored event from a cursor means to this kind: the event itself if its type
 * has no upcaster or `kind` is NULL, else what the upcasters make of it, in order. Any status but
 * RELIVE_OK from `each` ends the call, which returns it. An upcaster that fails, or a chain that
 * comes back to a type, is RELIVE_INCOMPATIBLE; `each` may have had some events by then. */
RELIVE_API relive_status relive_upcast(const relive_kind *kind, const relive_event *event,
                                       relive_event_fn *each, void *context, relive_error *error);

RELIVE_END_DECLARATIONS
#endif
