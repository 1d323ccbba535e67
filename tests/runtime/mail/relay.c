/* The relay's behaviour, and ways to look at it. */
#include "tests/runtime/mail/relay.h"

#include <stdio.h>
#include <string.h>

struct relay_world relay;

static relive_raw line_of(const char *text)
{
    return relive_bytes("line", text, strlen(text));
}

static relive_status note(relive_turn *turn, const char *text)
{
    relive_raw event = line_of(text);
    return relive_persist(turn, &event.base);
}

static relive_status post(relive_turn *turn, const char *to, const char *text)
{
    relive_raw message = line_of(text);
    return relive_post(turn, to, &message.base);
}

static relive_status post_count(relive_turn *turn, const void *state, const relive_message *command)
{
    char text[32];
    snprintf(text, sizeof text, "%ld", *(const long *)state);
    return post(turn, relive_message_text(command) + strlen("later "), text);
}

static relive_status obey(relive_turn *turn, const char *verb, const char *to, const char *rest)
{
    if (strcmp(verb, "later") == 0) {
        note(turn, verb);
        return relive_then(turn, post_count);
    }
    if (strcmp(verb, "burst") == 0) {
        char text[32];
        for (long i = 1; i <= strtol(rest, NULL, 10); i++) {
            snprintf(text, sizeof text, "%ld", i);
            post(turn, to, text);
        }
        return RELIVE_OK;
    }
    post(turn, to, rest);
    return strcmp(verb, "regret") == 0 ? relive_reject(turn, "it regrets") : note(turn, verb);
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    char text[512], verb[16], to[64];
    const relive_returned *news = relive_turn_returned(turn);
    if (news) {
        snprintf(text, sizeof text, "%s:%s:%s:%s:%s", relive_message_type(command), news->to,
                 relive_status_name(news->reason), relive_message_text(news->message), news->text);
        return note(turn, text);
    }
    const char *line = relive_message_text(command);
    int used = 0;
    if (!line)
        return relive_fail(turn, 0, "out of memory");
    if (sscanf(line, "%15s %63s %n", verb, to, &used) == 2)
        return obey(turn, verb, to, line + used);
    if (strcmp(line, "fail") == 0 || (strcmp(line, "flaky") == 0 && relay.failures-- > 0)) {
        relay.attempts++;
        note(turn, "lost");
        return relive_fail(turn, 0, "it choked");
    }
    if (strcmp(line, "reject") == 0)
        return relive_reject(turn, "no");
    if (strcmp(line, "ignore") == 0)
        return relive_unhandled(turn);
    if (strcmp(line, "stash") == 0)
        return relive_reject(turn, "%s", relive_status_name(relive_stash(turn)));
    const char *sender = relive_posted_by(turn);
    snprintf(text, sizeof text, "%s:%s", sender ? strchr(sender, '/') + 1 : "", line);
    return note(turn, text);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)event;
    ++*(long *)state;
    return RELIVE_OK;
}

void relay_init(void)
{
    static const char *const events[] = {"line", NULL};
    relay.kind = (relive_kind){RELIVE_KIND_INIT,     .name = "relay",  .state_size = sizeof(long),
                               .raw_events = events, .decide = decide, .apply = apply};
    relay.kinds[0] = &relay.kind;
    relay.failures = relay.attempts = 0;
}

int relay_set_up(void **state)
{
    rig_set_up(state);
    relay_init();
    rig_open(*state, relay.kinds);
    rig_settle(*state);
    return 0;
}

void relay_ask(struct rig *rig, const char *actor, const char *line, relive_status status)
{
    relive_raw command = line_of(line);
    rig_send(rig, relive_to_name(actor), &command.base, NULL, 0);
    relive_answer_free(rig_take(rig, status));
}

const char *relay_history(relive_system *system, const char *actor)
{
    static char history[1 << 20];
    size_t size = 0;
    relive_error error;
    relive_cursor *cursor;
    assert_ok(relive_journal_read(relive_system_journal(system), actor, NULL, &cursor, &error));
    history[0] = '\0';
    for (const relive_event *event; relive_cursor_next(cursor, &event, &error) == RELIVE_OK;) {
        size += (size_t)snprintf(history + size, sizeof history - size, "%s%s", size ? " " : "",
                                 relive_message_text(event->message));
        assert_true(size < sizeof history);
    }
    relive_cursor_close(cursor);
    return history;
}

static relive_status count_letter(void *count, const relive_letter *letter)
{
    (void)letter;
    ++*(size_t *)count;
    return RELIVE_OK;
}

size_t relay_pending(relive_system *system)
{
    size_t count = 0;
    relive_error error;
    assert_ok(relive_list_pending(relive_system_journal(system), count_letter, &count, &error));
    return count;
}
