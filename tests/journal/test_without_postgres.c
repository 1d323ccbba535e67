/* A build without libpq. This program is linked with what takes the back end's place there. */
#include "tests/support/support.h"

#include <relive/journal.h>
#include <string.h>

static void a_url_is_refused_by_name(void **state)
{
    (void)state;
    relive_error error;
    relive_journal *journal;
    assert_status(relive_journal_open("postgresql://ada:secret@/books?host=/nonexistent",
                                      RELIVE_CREATE, NULL, &journal, &error),
                  RELIVE_INVALID, &error);
    assert_contains(error.message, "no PostgreSQL back end");
    assert_null(strstr(error.message, "secret"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_url_is_refused_by_name)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
