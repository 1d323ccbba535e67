/* A durable actor that sets timers. */
#include "tests/runtime/schedule/alarm.h"

#include <stdio.h>
#include <string.h>

struct alarm_world alarms;

struct line {
    char *rest;
    relive_raw message;
    uint64_t period_ms;
};

static const char *next_word(struct line *line)
{
    return strtok_r(NULL, " ", &line->rest);
}

static int64_t next_number(struct line *line)
{
    return strtoll(next_word(line), NULL, 10);
}

static relive_status set_many(relive_turn *turn, struct line *line)
{
    int64_t count = next_number(line), first = next_number(line), step = next_number(line);
    relive_status status = RELIVE_OK;
    for (int64_t i = 0; i < count && status == RELIVE_OK; i++) {
        char key[24];
        snprintf(key, sizeof key, "%ld", (long)i);
        status =
            relive_schedule_in(turn, key, &line->message.base, (uint64_t)(first + i * step), 0);
    }
    return status;
}

static relive_status obey(relive_turn *turn, const char *word, struct line *line)
{
    if (strcmp(word, "in") == 0 || strcmp(word, "at") == 0) {
        const char *key = next_word(line);
        int64_t ms = next_number(line);
        const ProtobufCMessage *message = &line->message.base;
        return word[0] == 'i'
                   ? relive_schedule_in(turn, key, message, (uint64_t)ms, line->period_ms)
                   : relive_schedule_at(turn, key, message, alarms.epoch + ms * 1000,
                                        line->period_ms);
    }
    if (strcmp(word, "every") == 0) {
        line->period_ms = (uint64_t)next_number(line);
        return RELIVE_OK;
    }
    if (strcmp(word, "cancel") == 0)
        return relive_unschedule(turn, next_word(line));
    if (strcmp(word, "many") == 0)
        return set_many(turn, line);
    if (strcmp(word, "ring") == 0) {
        relive_raw event = relive_bytes("rang", "", 0);
        return relive_persist(turn, &event.base);
    }
    if (strcmp(word, "reject") == 0)
        return relive_reject(turn, "no");
    if (strcmp(word, "finish") == 0)
        return relive_finish(turn);
    if (strcmp(word, "flaky") == 0 && alarms.failures_left-- <= 0)
        return RELIVE_OK;
    if (strcmp(word, "rising") == 0 &&
        strtol(relive_turn_timer(turn), NULL, 10) == alarms.fired - 1)
        return RELIVE_OK;
    return relive_fail(turn, 0, "it was told to %s", word);
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    const char *key = relive_turn_timer(turn);
    if (key && alarms.keeps_keys) {
        size_t used = strlen(alarms.keys);
        snprintf(alarms.keys + used, sizeof alarms.keys - used, "%s ", key);
    }
    alarms.fired += key != NULL;

    char text[256] = "";
    size_t size;
    const void *data = relive_message_data(command, &size);
    memcpy(text, data, size < sizeof text ? size : sizeof text - 1);
    char *later = strchr(text, '>');
    if (later)
        *later++ = '\0';
    struct line line = {.message =
                            relive_bytes("words", later ? later : "", later ? strlen(later) : 0)};
    relive_status status = RELIVE_OK;
    for (const char *word = strtok_r(text, " ", &line.rest); word && status == RELIVE_OK;) {
        status = obey(turn, word, &line);
        word = next_word(&line);
    }
    return status;
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)event;
    ++*(long *)state;
    return RELIVE_OK;
}

void alarm_init(void)
{
    static const char *const events[] = {"rang", NULL};
    memset(&alarms, 0, sizeof alarms);
    alarms.kind = (relive_kind){RELIVE_KIND_INIT,     .name = "alarm",  .state_size = sizeof(long),
                                .raw_events = events, .decide = decide, .apply = apply};
    alarms.other = alarms.kind;
    alarms.other.name = "other";
    alarms.kinds[0] = &alarms.kind;
    alarms.kinds[1] = &alarms.other;
}

int alarm_set_up(void **state)
{
    rig_set_up(state);
    struct rig *rig = *state;
    alarm_init();
    alarms.keeps_keys = true;
    alarms.epoch = rl_wall_us(&rig->manual.host);
    rig_open(rig, alarms.kinds);
    return 0;
}

void alarm_send(struct rig *rig, const char *actor, const char *words)
{
    relive_raw command = relive_bytes("words", words, strlen(words));
    rig_send(rig, relive_to_name(actor), &command.base, NULL, 0);
}

void alarm_ask(struct rig *rig, const char *actor, const char *words, relive_status status)
{
    alarm_send(rig, actor, words);
    relive_answer_free(rig_take(rig, status));
}

void alarm_do(struct rig *rig, const char *words)
{
    alarm_ask(rig, "alarm/1", words, RELIVE_OK);
}

void alarm_step_wall_clock(struct rig *rig, int64_t milliseconds)
{
    rig->manual.wall_offset_us += milliseconds * 1000;
}

void alarm_reopen_after(struct rig *rig, int64_t milliseconds)
{
    rig_close(rig);
    alarm_step_wall_clock(rig, milliseconds);
    rig_open(rig, alarms.kinds);
}

static relive_status count_timer(void *count, const relive_timer *timer)
{
    (void)timer;
    ++*(size_t *)count;
    return RELIVE_OK;
}

size_t alarm_pending(relive_system *system)
{
    relive_error error;
    size_t count = 0;
    assert_ok(relive_list_timers(relive_system_journal(system), NULL, count_timer, &count, &error));
    return count;
}

uint64_t alarm_rings(relive_system *system, const char *actor)
{
    relive_error error;
    relive_head head;
    assert_ok(relive_journal_head(relive_system_journal(system), actor, &head, &error));
    return head.seq;
}
