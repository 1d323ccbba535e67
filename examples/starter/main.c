/* `book GUEST` books one seat for Hamlet. The store is a folder, which the first run makes. */
#include "show.h"

#include <stdio.h>

static relive_status book_seat(relive_system *system, char *guest, relive_error *error)
{
    relive_address hamlet = relive_to_name("show/hamlet");

    Theatre__Open open = THEATRE__OPEN__INIT;
    open.seats = 3;
    relive_status status = relive_ask(system, hamlet, &open.base, NULL, NULL, error);
    if (status != RELIVE_OK && status != RELIVE_REJECTED) /* it may be open already */
        return status;

    Theatre__Book book = THEATRE__BOOK__INIT;
    book.guest = guest;
    book.seats = 1;
    relive_answer *answer = NULL;
    status = relive_ask(system, hamlet, &book.base, NULL, &answer, error);
    const Theatre__Show *show =
        relive_message_as(answer ? answer->reply : NULL, &theatre__show__descriptor);
    if (show)
        printf("booked; seats left: %u\n", show->free_seats);
    relive_answer_free(answer);
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: book GUEST\n", stderr);
        return 2;
    }
    const relive_kind *const kinds[] = {&show_kind, NULL};
    relive_options options = {RELIVE_OPTIONS_INIT, .store = "theatre.db", .kinds = kinds};
    relive_system *system = NULL;
    relive_error error;

    relive_status status = relive_open(&options, &system, &error);
    if (status == RELIVE_OK)
        status = book_seat(system, argv[1], &error);
    if (status != RELIVE_OK)
        fprintf(stderr, "book: %s\n", error.message);
    /* What was answered is on disk already, so a failure here does not undo the booking. */
    if (relive_close(system, &error) != RELIVE_OK)
        fprintf(stderr, "book: while closing: %s\n", error.message);
    return status == RELIVE_OK ? 0 : 1;
}
