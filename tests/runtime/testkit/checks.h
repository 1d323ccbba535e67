/* Assertions on the calls of the kit called `kit` that is in scope. */
#ifndef RELIVE_TESTS_RUNTIME_TESTKIT_CHECKS_H
#define RELIVE_TESTS_RUNTIME_TESTKIT_CHECKS_H

#include "tests/support/support.h"

#include <relive/relive.h>
#include <stdio.h>

static inline void check_kit(const relive_kit *kit, relive_status status, relive_status expected,
                             const char *text, const char *file, int line)
{
    relive_error error;
    snprintf(error.message, sizeof error.message, "%s", relive_kit_error(kit));
    check_status(status, expected, &error, file, line);
    check_contains(relive_kit_error(kit), text, file, line);
}

#define assert_kit(call) check_kit(kit, call, RELIVE_OK, "", __FILE__, __LINE__)
#define assert_kit_fails(call, status, text) check_kit(kit, call, status, text, __FILE__, __LINE__)
#define assert_unmet(call, text) assert_kit_fails(call, RELIVE_FAILED, text)

/* These live to the end of the enclosing block. */
#define JSON(type, text) (&((relive_raw[]){relive_json(type, text)})->base)
#define BYTES(type, text) (&((relive_raw[]){relive_bytes(type, text, sizeof(text) - 1)})->base)

#endif
