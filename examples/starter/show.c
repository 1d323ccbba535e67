/* How a show decides on a command, and how an event changes it. */
#include "show.h"

static relive_status open_show(relive_turn *turn, const Theatre__Show *show,
                               const Theatre__Open *open)
{
    if (show->is_open)
        return relive_reject(turn, "the show is open already");
    Theatre__Opened opened = THEATRE__OPENED__INIT;
    opened.seats = open->seats;
    return relive_persist(turn, &opened.base);
}

static relive_status book_seats(relive_turn *turn, const Theatre__Show *show,
                                const Theatre__Book *book)
{
    if (book->seats == 0 || book->seats > show->free_seats)
        return relive_reject(turn, "cannot book %u with %u left", book->seats, show->free_seats);
    Theatre__Booked booked = THEATRE__BOOKED__INIT;
    booked.guest = book->guest;
    booked.seats = book->seats;
    relive_persist(turn, &booked.base); /* if this fails, so does the turn */
    return relive_reply_state(turn);    /* as it is after the event, once that is on disk */
}

/* Rejects the command or persists events. It cannot change the state. */
static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    const Theatre__Open *open = relive_message_as(command, &theatre__open__descriptor);
    if (open)
        return open_show(turn, state, open);
    const Theatre__Book *book = relive_message_as(command, &theatre__book__descriptor);
    if (book)
        return book_seats(turn, state, book);
    return relive_unhandled(turn);
}

/* It runs again at each replay, so it must use nothing but its arguments. */
static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    Theatre__Show *show = state;
    const Theatre__Opened *opened = relive_message_as(event, &theatre__opened__descriptor);
    if (opened) {
        show->is_open = true;
        show->free_seats = opened->seats;
        return RELIVE_OK;
    }
    const Theatre__Booked *booked = relive_message_as(event, &theatre__booked__descriptor);
    if (booked) {
        show->free_seats -= booked->seats;
        /* The event is only lent, so the name is copied. */
        return relive_append_string(edit, &show->base, "guests", booked->guest);
    }
    return relive_edit_fail(edit, "cannot apply %s", relive_message_type(event));
}

static const ProtobufCMessageDescriptor *const commands[] = {
    &theatre__open__descriptor,
    &theatre__book__descriptor,
    NULL,
};

static const ProtobufCMessageDescriptor *const events[] = {
    &theatre__opened__descriptor,
    &theatre__booked__descriptor,
    NULL,
};

const relive_kind show_kind = {
    RELIVE_KIND_INIT,
    .name = "show",
    .state = &theatre__show__descriptor,
    .commands = commands,
    .events = events,
    .decide = decide,
    .apply = apply,
    /* A snapshot shortens the next replay, and an idle actor leaves memory. */
    .snapshot_every = 100,
    .sleep_after_ms = 60000,
};
