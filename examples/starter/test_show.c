/* Tests the show with the test kit: the real system on one thread, with no disk. */
#include "show.h"

#include <stdio.h>

static void a_booking_outlives_a_crash(relive_kit *kit)
{
    Theatre__Opened opened = THEATRE__OPENED__INIT;
    Theatre__Book book = THEATRE__BOOK__INIT;
    Theatre__Booked booked = THEATRE__BOOKED__INIT;
    opened.seats = 3;
    book.guest = booked.guest = (char *)"Ada";
    book.seats = booked.seats = 2;

    relive_kit_given(kit, "show/hamlet", RELIVE_LIST(&opened.base));
    relive_kit_when(kit, "show/hamlet", &book.base, NULL);
    relive_kit_then_events(kit, "show/hamlet", RELIVE_LIST(&booked.base));
    relive_kit_check_replay(kit, "show/hamlet");

    relive_kit_crash(kit, 0);
    relive_kit_when(kit, "show/hamlet", &book.base, NULL);
    relive_kit_then_rejected(kit, "with 1 left");
}

static void a_show_opens_once(relive_kit *kit)
{
    Theatre__Open open = THEATRE__OPEN__INIT;
    Theatre__Opened opened = THEATRE__OPENED__INIT;
    open.seats = opened.seats = 3;

    relive_kit_when(kit, "show/hamlet", &open.base, NULL);
    relive_kit_then_events(kit, "show/hamlet", RELIVE_LIST(&opened.base));
    relive_kit_when(kit, "show/hamlet", &open.base, NULL);
    relive_kit_then_rejected(kit, "open already");
}

/* Each test gets a kit of its own. Closing it returns the first expectation that was not met. */
static bool passes(void (*test)(relive_kit *kit))
{
    const relive_kind *const kinds[] = {&show_kind, NULL};
    relive_options options = {RELIVE_OPTIONS_INIT, .kinds = kinds};
    relive_kit *kit;
    relive_error error;
    relive_status status = relive_kit_open(&options, NULL, &kit, &error);
    if (status == RELIVE_OK) {
        test(kit);
        status = relive_kit_close(kit, &error);
    }
    puts(status == RELIVE_OK ? "passed" : error.message);
    return status == RELIVE_OK;
}

int main(void)
{
    return passes(a_booking_outlives_a_crash) && passes(a_show_opens_once) ? 0 : 1;
}
