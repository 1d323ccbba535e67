/* A plug-in for the command's tests: JSON and bytes payloads, and code that misbehaves on request.
 * A note's state is the count of its events. NOTES_FAULT in the environment picks a fault. */
#include <relive/relive.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static bool has_fault(const char *name)
{
    const char *fault = getenv("NOTES_FAULT");
    return fault && strcmp(fault, name) == 0;
}

/* A real fault, which no sanitizer objects to first. */
static void touch_forbidden_page(void)
{
    *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
}

/* While there is a FIFO of this name, and until its writer has closed it. */
static void wait_at_gate(void)
{
    FILE *gate = fopen("gate", "re");
    if (gate && (fgetc(gate) != EOF || fclose(gate) != 0))
        abort();
}

/* Sets two timers that carry the command's data, or one that ends the process. */
static relive_status remind(relive_turn *turn, const relive_message *command)
{
    relive_raw text = relive_json("text", relive_message_text(command));
    relive_raw fatal = relive_json("abort", "{}");
    if (strcmp(text.data, "\"fatal\"") == 0)
        return relive_schedule_in(turn, "fatal", &fatal.base, 0, 0);
    relive_schedule_at(turn, "century", &text.base, INT64_C(4102444800000000), 0);
    return relive_schedule_in(turn, "hourly\x1b", &text.base, 3600000, 3600000);
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    relive_raw raw = relive_message_raw(command);
    if (relive_message_is(command, "crash"))
        touch_forbidden_page();
    if (relive_message_is(command, "abort"))
        abort();
    if (relive_message_is(command, "chatter")) {
        puts("chatter from the plug-in");
        return RELIVE_OK;
    }
    if (relive_message_is(command, "remind"))
        return remind(turn, command);
    if (relive_message_is(command, "echo"))
        return relive_reply(turn, &raw.base);
    if (relive_message_is(command, "bytes_of")) {
        relive_raw bytes = relive_bytes("bytes", raw.data, raw.size);
        return relive_reply(turn, &bytes.base);
    }
    if (relive_message_is(command, "refuse"))
        return relive_reject(turn, "no \x1b[31m");
    if (relive_message_is(command, "finish"))
        return relive_finish(turn);
    if (relive_message_is(command, "snapshot"))
        return relive_take_snapshot(turn);
    if (relive_message_is(command, "ignored") || relive_turn_returned(turn))
        return relive_unhandled(turn);
    return relive_persist(turn, &raw.base);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    if (relive_message_is(event, "blob") && has_fault("crash on blobs"))
        touch_forbidden_page();
    if (relive_message_is(event, "blob") && has_fault("wait on blobs"))
        wait_at_gate();
    if (relive_message_is(event, "blob") && has_fault("fail on blobs"))
        return relive_edit_fail(edit, "this version reads no blobs");
    *(uint64_t *)state += has_fault("count double") ? 2 : 1;
    return RELIVE_OK;
}

static relive_status save(relive_edit *edit, const void *state)
{
    char text[32];
    snprintf(text, sizeof text, "%" PRIu64, *(const uint64_t *)state);
    relive_raw count = relive_json("count", text);
    return relive_save_as(edit, &count.base);
}

static relive_status load(relive_edit *edit, void *state, const relive_message *snapshot)
{
    const char *text = relive_message_text(snapshot);
    if (!text)
        return relive_edit_fail(edit, "out of memory");
    *(uint64_t *)state = strtoull(text, NULL, 10);
    return RELIVE_OK;
}

static const char *const events[] = {"text", "blob", NULL};
static const char *const bytes_commands[] = {"blob", NULL};
static const char *const json_commands[] = {
    "text",    "echo",   "bytes_of", "refuse", "snapshot", "ignored",
    "chatter", "remind", "crash",    "abort",  "finish",   NULL,
};

#define NOTE_KIND                                                                       \
    RELIVE_KIND_INIT, .state_size = sizeof(uint64_t), .raw_events = events,             \
                      .json_commands = json_commands, .bytes_commands = bytes_commands, \
                      .decide = decide, .apply = apply

static const relive_upcaster upcasters[] = {
    RELIVE_RENAME("line", "text"), RELIVE_IGNORE("doodle"), {0}};

static const relive_kind note = {NOTE_KIND, .name = "note", .upcasters = upcasters, .save = save,
                                 .load = load};
/* It cannot be saved, and its mailbox is tiny. */
static const relive_kind scrap = {NOTE_KIND, .name = "scrap", .mailbox_capacity = 2};
static const relive_kind fleeting = {NOTE_KIND,    .name = "note", .save = save,
                                     .load = load, .trims = true,  .finished_kept_ms = 1};
static const relive_kind undecided = {RELIVE_KIND_INIT, .name = "undecided", .apply = apply};

static const relive_kind *kinds[] = {&note, &scrap, NULL};
RELIVE_PLUGIN(kinds);

__attribute__((constructor)) static void on_load(void)
{
    if (has_fault("crash on load"))
        touch_forbidden_page();
    if (has_fault("forget finished notes"))
        kinds[0] = &fleeting;
    if (has_fault("no kinds"))
        kinds[0] = NULL;
    if (has_fault("one name twice"))
        kinds[1] = &note;
    if (has_fault("half a kind"))
        kinds[1] = &undecided;
}
