/* An application with projections of a bank's store, for the command's tests.
 *
 *     projector STORE run            prints each deposit's position, and sends it to "ledger/1"
 *     projector STORE serve          the same until SIGTERM; after each it awaits a byte of input
 *     projector STORE fail TEXT      runs a projection that fails with this text
 *     projector STORE follow FILE N  read-only: prints N deposits past the bookmark in FILE */
#include <inttypes.h>
#include <relive/relive.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PATIENCE_MS = 180000
};

static const char *const types[] = {"bank.Deposited", NULL};
static const relive_filter deposits = {RELIVE_FILTER_INIT, .types = types};

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state, (void)command;
    char text[32];
    snprintf(text, sizeof text, "%" PRIu64, relive_turn_projected(turn)->event->position);
    relive_raw event = relive_json("noted", text);
    return relive_persist(turn, &event.base);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit, (void)event;
    ++*(long *)state;
    return RELIVE_OK;
}

static relive_status print(void *context, const relive_event_batch *batch, relive_error *error)
{
    if (context) {
        snprintf(error->message, sizeof error->message, "%s", (const char *)context);
        return RELIVE_IO;
    }
    for (size_t i = 0; i < batch->count; i++)
        printf("%" PRIu64 "\n", batch->events[i]->position);
    return fflush(stdout) == 0 ? RELIVE_OK : RELIVE_IO;
}

static relive_status print_and_wait(void *context, const relive_event_batch *batch,
                                    relive_error *error)
{
    relive_status status = print(context, batch, error);
    (void)getchar();
    return status;
}

static relive_status run(const char *store, bool serves, char *failure, relive_error *error)
{
    static const char *const events[] = {"noted", NULL};
    static const relive_kind ledger = {RELIVE_KIND_INIT,           .name = "ledger",
                                       .state_size = sizeof(long), .raw_events = events,
                                       .decide = decide,           .apply = apply};
    const relive_kind *const kinds[] = {&ledger, NULL};
    const relive_projection printer = {RELIVE_PROJECTION_INIT,
                                       .name = failure ? failure : "printer",
                                       .filter = &deposits,
                                       .context = failure,
                                       .handle = serves ? print_and_wait : print,
                                       .batch_size = 1,
                                       .save_ms = 1};
    const relive_projection sender = {RELIVE_PROJECTION_INIT, .name = "sender", .filter = &deposits,
                                      .into = "ledger/1",     .batch_size = 5,  .max_pending = 12};
    const relive_projection *const projections[] = {&printer, failure ? NULL : &sender, NULL};
    const relive_options options = {RELIVE_OPTIONS_INIT, .store = store, .kinds = kinds,
                                    .projections = projections,
                                    .max_attempts = 1000 /* for the kills are nobody's fault */};
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    if (serves)
        pthread_sigmask(SIG_BLOCK, &stop, NULL);
    relive_system *system;
    relive_status status = relive_open(&options, &system, error);
    if (status != RELIVE_OK)
        return status;
    if (serves) {
        sigwait(&stop, &(int){0});
    } else if (failure) {
        do
            relive_await_projection(system, failure, RELIVE_NEWEST, 10, error);
        while (!strstr(error->message, "`handle` returned"));
    } else {
        status = relive_await_projection(system, "sender", RELIVE_NEWEST, PATIENCE_MS, error);
        for (size_t i = 0; i < 2 && status == RELIVE_OK; i++)
            status = relive_await_projection(system, projections[i]->name, RELIVE_NEWEST,
                                             PATIENCE_MS, error);
    }
    relive_close(system, NULL);
    return status;
}

static relive_status print_some(relive_cursor *cursor, long count, relive_error *error)
{
    relive_status status = relive_cursor_filter(cursor, &deposits, error);
    while (status == RELIVE_OK && count) {
        const relive_event *event;
        status = relive_cursor_next(cursor, &event, error);
        if (status == RELIVE_END) {
            status = relive_cursor_wait(cursor, PATIENCE_MS, error);
        } else if (status == RELIVE_OK) {
            printf("%" PRIu64 "\n", event->position);
            fflush(stdout);
            count--;
        }
    }
    return status;
}

static relive_status follow(const char *store, const char *path, long count, relive_error *error)
{
    relive_bookmark bookmark = {0};
    FILE *file = fopen(path, "rb");
    if (file && (fread(&bookmark, sizeof bookmark, 1, file) != 1 || fclose(file) != 0))
        abort();
    relive_journal *journal = NULL;
    relive_cursor *cursor = NULL;
    relive_status status = relive_journal_open(store, RELIVE_READ, NULL, &journal, error);
    if (status == RELIVE_OK)
        status = relive_journal_feed(journal, &bookmark, &cursor, error);
    if (status == RELIVE_OK)
        status = print_some(cursor, count, error);
    if (status == RELIVE_OK) {
        bookmark = relive_cursor_bookmark(cursor);
        file = fopen(path, "wb");
        if (!file || fwrite(&bookmark, sizeof bookmark, 1, file) != 1 || fclose(file) != 0)
            abort();
    }
    relive_cursor_close(cursor);
    relive_journal_close(journal, NULL);
    return status;
}

int main(int count, char **words)
{
    if (count < 3)
        return 2;
    relive_error error = {0};
    relive_status status = count == 5
                               ? follow(words[1], words[3], strtol(words[4], NULL, 10), &error)
                               : run(words[1], strcmp(words[2], "serve") == 0, words[3], &error);
    if (status != RELIVE_OK)
        fprintf(stderr, "%s\n", error.message);
    return status != RELIVE_OK;
}
