/* What every unit test needs: cmocka, scratch folders, seeded numbers and a faulty allocator. */
#ifndef RELIVE_TESTS_SUPPORT_H
#define RELIVE_TESTS_SUPPORT_H

#include "base/allocator.h"

#include <relive/status.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>

#include <cmocka.h>

/* cmocka leaves a failed test by longjmp, which the static analyser cannot see. */
#ifdef __clang_analyzer__
#undef assert_true
#undef assert_non_null
#define assert_true(condition) ((condition) ? (void)0 : abort())
#define assert_non_null(pointer) assert_true(pointer)
#endif

/* Fails with the error's message unless the call gives the status. `error` may be NULL. */
#define assert_status(call, expected, error) check_status(call, expected, error, __FILE__, __LINE__)
/* The same for RELIVE_OK, with the relive_error called `error` that is in scope. */
#define assert_ok(call) assert_status(call, RELIVE_OK, &error)
#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)

void check_status(relive_status status, relive_status expected, const relive_error *error,
                  const char *file, int line);
void check_contains(const char *text, const char *part, const char *file, int line);
#ifdef __clang_analyzer__
#undef assert_status
#define assert_status(call, expected, error) ((void)(error), assert_true((call) == (expected)))
#endif

/* A new folder under TMPDIR, and the path of a store in it that does not exist yet. */
struct scratch {
    char folder[512];
    char store[600];
};

void scratch_create(struct scratch *scratch);
void scratch_remove(const struct scratch *scratch);

/* The next of a seeded sequence, below `bound`. */
uint64_t random_below(uint64_t *seed, uint64_t bound);

/* Counts what is live, and fails the allocation that brings `countdown` from 1 to 0. */
struct faulty_allocator {
    struct allocator allocator;
    atomic_long countdown;
    atomic_long live;
};

void faulty_allocator_init(struct faulty_allocator *faulty);

#endif
