/* The version, and the macros that every public header uses. Room: base.
 *
 * Rules that hold for the whole API:
 * - A call that can fail returns a relive_status and takes a relive_error last, which may be NULL.
 * - Arguments are borrowed for the length of the call, unless the header says otherwise.
 * - An options struct leads with its size, which its _INIT macro sets. A field left zero takes its
 *   default, and a NULL options pointer takes them all.
 * - A struct that the library hands out is read-only, and may grow at its end.
 * - Times are microseconds since 1970-01-01 UTC. Durations carry their unit in their name. */
#ifndef RELIVE_API_H
#define RELIVE_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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

/* The version of the library in use, such as "0.1.0". */
RELIVE_API const char *relive_version(void);

RELIVE_END_DECLARATIONS
#endif
