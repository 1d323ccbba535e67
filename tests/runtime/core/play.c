/* A test's side of the probes: sending to them, reading their notes, and running a scene. */
#include "tests/runtime/core/probe.h"

enum {
    SEEDS = 6
};

static uint64_t running_seed;

relive_raw script(const char *text)
{
    return relive_bytes("script", text, strlen(text));
}

relive_address address_of(const char *name)
{
    const struct role *wanted = role(name);
    return wanted->flavour == WOKEN ? relive_to_name(wanted->durable_name) : relive_to(wanted->ref);
}

void tell(const char *name, const char *text)
{
    relive_error error;
    const relive_raw message = script(text);
    assert_ok(relive_tell(play.rig.system, address_of(name), &message.base, NULL, &error));
}

void request(const char *name, const char *text)
{
    const relive_raw message = script(text);
    rig_send(&play.rig, address_of(name), &message.base, NULL, 0);
}

void expect_answer(relive_status status, const char *text)
{
    relive_answer *answer = rig_take(&play.rig, status);
    if (status == RELIVE_OK)
        assert_string_equal(answer->reply ? relive_message_text(answer->reply) : "", text);
    else
        assert_contains(answer->error, text);
    relive_answer_free(answer);
}

void ask(const char *name, const char *text, relive_status status, const char *answer)
{
    request(name, text);
    expect_answer(status, answer);
}

void stop(const char *name, relive_stop_mode mode)
{
    relive_error error;
    assert_ok(relive_stop(play.rig.system, address_of(name), mode, 0, &error));
}

void advance(int64_t milliseconds)
{
    rl_manual_host_advance(&play.rig.manual, milliseconds);
}

bool is_alive(const char *name)
{
    const relive_raw nothing = script("");
    rig_settle(&play.rig);
    return relive_tell(play.rig.system, address_of(name), &nothing.base, NULL, NULL) == RELIVE_OK;
}

/* Moves the notes of one role, or with NULL all, into the text, with a space after each. */
static void take_notes(const char *name, char *text)
{
    size_t kept = 0, skip = name ? strlen(name) + 1 : 0;
    *text = '\0';
    for (size_t i = 0; i < play.note_count; i++) {
        const char *each = play.notes[i];
        if (!name || (strncmp(each, name, skip - 1) == 0 && each[skip - 1] == ':'))
            text = stpcpy(stpcpy(text, each + skip), " ");
        else
            memmove(play.notes[kept++], each, TEXT_BYTES);
    }
    play.note_count = kept;
}

/* Strikes the note out of a group such as "x|y". False if it is not there. */
static bool strike(char *group, const char *note, size_t size)
{
    for (char *at = group; *at; at += *at == '|') {
        size_t each = strcspn(at, "|");
        if (each == size && memcmp(at, note, size) == 0)
            return memset(at, '|', size);
        at += each;
    }
    return false;
}

static bool matches(const char *notes, const char *expected)
{
    char group[TEXT_BYTES];
    for (int used; sscanf(expected, "%255s%n", group, &used) == 1; expected += used) {
        while (group[strspn(group, "|")]) {
            size_t size = strcspn(notes, " ");
            if (!size || !strike(group, notes, size))
                return false;
            notes += size + 1;
        }
    }
    return !*notes;
}

void check_notes(const char *name, const char *expected, const char *file, int line)
{
    static char notes[MAX_NOTES * TEXT_BYTES + 1];
    rig_settle(&play.rig);
    take_notes(name, notes);
    if (matches(notes, expected))
        return;
    print_error("expected \"%s\", got \"%s\"\n", expected, notes);
    _fail(file, line);
}

void forget_notes(void)
{
    rig_settle(&play.rig);
    play.note_count = 0;
}

static void keep_entry(void *context, const relive_log_entry *entry)
{
    (void)context;
    size_t used = strlen(play.log);
    if (entry->decision)
        snprintf(play.log + used, sizeof play.log - used, "%s %d %s %s\n", entry->actor,
                 entry->cause, entry->message_type ? entry->message_type : "-", entry->decision);
}

void play_init(enum flavour flavour, uint64_t seed)
{
    memset(&play, 0, sizeof play);
    rig_init(&play.rig, seed);
    play.rig.options.log = keep_entry;
    /* With every other seed, actors change places after each message. */
    play.rig.options.throughput = seed % 2;
    play.flavour = flavour;
    running_seed = seed;
}

void play_free(void)
{
    rig_free(&play.rig);
    running_seed = 0;
}

bool play_free_after_fault(size_t unanswered)
{
    assert_int_not_equal(relive_shutdown(play.rig.system, 10000, NULL), RELIVE_TIMEOUT);
    bool has_failed = atomic_exchange(&play.rig.memory.countdown, 0) == 0;
    for (relive_answer *answer; (answer = relive_inbox_take(play.rig.inbox, 0)); unanswered--)
        relive_answer_free(answer);
    assert_int_equal(unanswered, 0);
    play_free();
    return has_failed;
}

void run_scene(void **state)
{
    const struct scene *scene = *state;
    for (unsigned flavour = PLAIN; flavour <= WOKEN; flavour *= 2) {
        for (uint64_t seed = 1; seed <= SEEDS && (scene->flavours & flavour); seed++) {
            play_init((enum flavour)flavour, seed);
            scene->test();
            play_free();
        }
    }
}

int name_failed_run(void **state)
{
    static const char *const names[] = {
        [PLAIN] = "plain", [SPAWNED] = "spawned", [WOKEN] = "woken"};
    (void)state;
    if (running_seed)
        print_message("# that was with %s subjects and seed %d\n", names[play.flavour],
                      (int)running_seed);
    return 0;
}
