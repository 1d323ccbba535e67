/* Errors, and the options structs that lead with their size. */
#include "base/options.h"
#include "tests/base/fixture.h"

#include <errno.h>

static relive_error error;

static void context_goes_before_the_cause(void **state)
{
    (void)state;
    assert_int_equal(rl_fail_errno(&error, ENOENT, "cannot open %s", "a"), RELIVE_IO);
    assert_int_equal(rl_context(&error, RELIVE_NOT_FOUND, "store %d", 1), RELIVE_NOT_FOUND);
    assert_int_equal(error.status, RELIVE_NOT_FOUND);
    assert_string_equal(error.message, "store 1: cannot open a: No such file or directory");
    assert_int_equal(rl_context(NULL, RELIVE_DAMAGED, "unheard"), RELIVE_DAMAGED);
}

static void long_text_is_cut_and_quoted_text_leaves_room_for_the_cause(void **state)
{
    (void)state;
    const char *name = nest("n", "", "", 5000);
    rl_error_set(&error, RELIVE_INVALID, "%s", name);
    assert_int_equal(strlen(error.message), RELIVE_ERROR_BYTES - 1);
    rl_error_set(&error, RELIVE_INVALID, QUOTED " is too long", name);
    assert_contains(error.message, "n' is too long");
}

static void any_number_has_a_status_name(void **state)
{
    (void)state;
    assert_string_equal(relive_status_name(RELIVE_NOT_STORED), "not_stored");
    assert_string_equal(relive_status_name((relive_status)10), "not_a_status");
    assert_string_equal(relive_status_name((relive_status)-1), "not_a_status");
}

static void fields_that_older_options_lack_are_zero(void **state)
{
    (void)state;
    size_t older[] = {2 * sizeof(size_t), 5}, ours[] = {9, 9, 9};
    assert_ok(rl_options_read(ours, sizeof ours, older, "options", &error));
    assert_memory_equal(ours, ((size_t[]){sizeof ours, 5, 0}), sizeof ours);
    assert_ok(rl_options_read(ours, sizeof ours, NULL, "options", &error));
    assert_int_equal(ours[1], 0);
}

static void newer_options_pass_only_while_their_new_fields_are_zero(void **state)
{
    (void)state;
    size_t newer[3] = {3 * sizeof(size_t), 5, 0}, ours[2];
    assert_ok(rl_options_read(ours, sizeof ours, newer, "options", &error));
    assert_int_equal(ours[1], 5);
    newer[2] = 1;
    assert_status(rl_options_read(ours, sizeof ours, newer, "options", &error), RELIVE_INVALID,
                  &error);
    assert_contains(error.message, "upgrade");
    newer[0] = 0;
    assert_status(rl_options_read(ours, sizeof ours, newer, "options", &error), RELIVE_INVALID,
                  &error);
    assert_contains(error.message, "_INIT");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(context_goes_before_the_cause),
        FIXTURE_TEST(long_text_is_cut_and_quoted_text_leaves_room_for_the_cause),
        FIXTURE_TEST(any_number_has_a_status_name),
        FIXTURE_TEST(fields_that_older_options_lack_are_zero),
        FIXTURE_TEST(newer_options_pass_only_while_their_new_fields_are_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
