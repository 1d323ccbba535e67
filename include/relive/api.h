/* The rules of the whole API, the version, and the macros that every header uses. Room: base.
 *
 * Each rule holds unless a header says otherwise.
 *
 * Calls
 * - A handle comes first, then the subject, the options, the results and the error.
 * - A call that can fail returns a relive_status. It explains in a relive_error, which may be NULL;
 *   or, if it takes a turn, an edit, an upcasting or a kit, in that. After a failure its results
 *   mean nothing, but one that would have been yours to free or close is NULL.
 * - Arguments are borrowed for the length of the call. What the library *lends* is read-only, and
 *   is not yours to free. A call named _free or _close ends what is yours, and takes NULL.
 * - A call named relive_list_ lends each thing to a callback, on the caller's thread. Any status
 *   but RELIVE_OK from the callback ends the listing, which then returns it.
 * - A callback must return: no exception or longjmp may pass through the library.
 *
 * Values
 * - Text is UTF-8 and ends in a NUL. A list without a count ends in NULL, or in a row of zeros.
 * - Times are int64_t microseconds since 1970-01-01 UTC. Durations carry their unit in their name.
 *   Those that may need more than 49 days, such as timers and ages, are uint64_t; others uint32_t.
 * - As an argument, a timeout of 0 does not wait.
 * - A field `has_x` says that `x` is set, and one named `no_x` turns a default off.
 * - Enumerators keep their numbers. Later versions may add more, and may raise limits.
 *
 * Structs are of three sorts, so that a program keeps working with every later library.
 * - One that you make leads with its size: start it with its _INIT macro, and name the fields that
 *   you set. A field left zero takes its default, which ends its comment, and a NULL pointer to
 *   options takes them all. Later versions add fields at the end. Those that an older program lacks
 *   count as zero, and are never written. An older library refuses, with RELIVE_INVALID, a field
 *   that it lacks unless that is zero, and gives zero for such a result. A size that was never set
 *   is RELIVE_INVALID too.
 * - One that the library hands out through a pointer may grow at its end. Never make one, and give
 *   a call the pointer that you got, not a copy.
 * - These are passed by value, stand in arrays or are yours to keep, and their size is fixed for
 *   good: relive_address, relive_bookmark, relive_error, relive_head, relive_item, relive_pair,
 *   relive_promise, relive_range, relive_raw, relive_ref, relive_snapshot_bounds and
 *   relive_upcaster. Later versions may give a meaning to what is `reserved` in them. */
#ifndef RELIVE_API_H
#define RELIVE_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* For the headers themselves: C linkage, export from a shared object, and checked formats. */
#ifdef __cplusplus
#define RELIVE_BEGIN_DECLARATIONS extern "C" {
#define RELIVE_END_DECLARATIONS }
#else
#define RELIVE_BEGIN_DECLARATIONS
#define RELIVE_END_DECLARATIONS
#endif
#define RELIVE_API __attribute__((visibility("default")))
#define RELIVE_PRINTF(text, first) __attribute__((format(printf, text, first)))

RELIVE_BEGIN_DECLARATIONS

/* The version of these headers. */
#define RELIVE_VERSION_MAJOR 1
#define RELIVE_VERSION_MINOR 0

/* The version of the library in use, such as "1.0.0". The string is static. */
RELIVE_API const char *relive_version(void);

RELIVE_END_DECLARATIONS

#ifdef __cplusplus
extern "C++" {
/* For C++, in place of an _INIT macro: `auto options = relive_init<relive_options>();`. The macros
 * need C++20, where -Wextra warns of each field that is left out. */
template <typename Sized> static inline Sized relive_init()
{
    Sized sized = Sized();
    sized.size = sizeof sized;
    return sized;
}
}
#endif
#endif
