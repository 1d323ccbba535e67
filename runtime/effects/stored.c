/* Writing and reading the stored forms of an effect. */
#include "runtime/effects/stored.h"

#include "base/error.h"
#include "journal/journal.h"

#include <inttypes.h>
#include <stdio.h>

struct digest rl_effect_key_make(const struct host *host, int64_t now)
{
    struct digest noise;
    rl_random(host, &noise, sizeof noise);
    const uint64_t version = 0x7000, variant = (uint64_t)1 << 63;
    return (struct digest){.high = (uint64_t)(now / 1000) << 16 | version | (noise.high & 0xfff),
                           .low = variant | noise.low >> 2};
}

void rl_effect_key_print(struct digest key, char text[RELIVE_EFFECT_KEY_BYTES])
{
    snprintf(text, RELIVE_EFFECT_KEY_BYTES,
             "%08" PRIx64 "-%04" PRIx64 "-%04" PRIx64 "-%04" PRIx64 "-%012" PRIx64, key.high >> 32,
             key.high >> 16 & 0xffff, key.high & 0xffff, key.low >> 48, key.low << 16 >> 16);
}

bool rl_effect_key_parse(struct digest *key, const char *text)
{
    static const char digits[] = "0123456789abcdef";
    *key = (struct digest){0};
    for (size_t i = 0; i < RELIVE_EFFECT_KEY_BYTES && text[i]; i++) {
        const char *digit = strchr(digits, text[i]);
        if (digit)
            *key = (struct digest){.high = key->high << 4 | key->low >> 60,
                                   .low = key->low << 4 | (uint64_t)(digit - digits)};
    }
    char printed[RELIVE_EFFECT_KEY_BYTES];
    rl_effect_key_print(*key, printed);
    return strcmp(printed, text) == 0;
}

static relive_status malformed(const struct agenda_entry *entry, relive_error *error)
{
    char key[RELIVE_EFFECT_KEY_BYTES];
    rl_effect_key_print(entry->key.owner, key);
    return rl_fail(error, RELIVE_DAMAGED, "the effect %s, at position %" PRIu64 ", is malformed",
                   key, entry->place.position);
}

relive_status rl_effect_put_progress(struct draft *draft, struct digest key,
                                     const struct progress *progress, relive_error *error)
{
    struct slice cause = rl_slice(progress->cause, strlen(progress->cause) + 1);
    const struct agenda_put put = {.key = rl_effect_entry(key, PART_PROGRESS),
                                   .has_due = true,
                                   .due = progress->due,
                                   .size = rl_varint_size(progress->attempts) + cause.size};
    uint8_t *value;
    relive_status status = rl_draft_put(draft, &put, &value, NULL, error);
    if (status == RELIVE_OK)
        rl_put_slice(rl_put_varint(value, progress->attempts), cause);
    return status;
}

relive_status rl_effect_read_progress(struct progress *progress, const struct agenda_entry *entry,
                                      relive_error *error)
{
    struct reader reader = rl_reader(entry->value);
    uint64_t attempts = rl_read_varint(&reader);
    if (attempts > UINT32_MAX || !reader.left || reader.at[reader.left - 1] != 0)
        return malformed(entry, error);
    *progress = (struct progress){(uint32_t)attempts, (const char *)reader.at, entry->due};
    return RELIVE_OK;
}

static const struct agenda_key skew_key = {.list = LIST_CLOCKS, .minor = 1};

relive_status rl_effect_put_skew(struct draft *draft, int64_t skew, relive_error *error)
{
    const struct agenda_put put = {.key = skew_key, .size = sizeof skew};
    uint8_t *value;
    relive_status status = rl_draft_put(draft, &put, &value, NULL, error);
    if (status == RELIVE_OK)
        rl_put_u64(value, (uint64_t)skew);
    return status;
}

relive_status rl_effect_read_skew(relive_journal *journal, int64_t *skew, relive_error *error)
{
    const int64_t most = INT64_MAX / 4; /* so that sums of times cannot overflow */
    struct agenda_page page = rl_agenda_page(rl_journal_host(journal)->allocator);
    relive_status status = rl_agenda_get(journal, &skew_key, &page, error);
    *skew = 0;
    if (status == RELIVE_OK && page.count && page.entries[0].value.size == sizeof *skew)
        *skew = (int64_t)rl_get_u64(page.entries[0].value.data);
    if (*skew > most || *skew < -most)
        *skew = 0;
    rl_agenda_page_free(&page);
    return status == RELIVE_DAMAGED ? RELIVE_OK : status;
}

relive_status rl_effect_put_request(struct draft *draft, struct digest key,
                                    const struct request *request, relive_error *error)
{
    uint8_t time[sizeof(uint64_t)];
    rl_put_u64(time, (uint64_t)request->time);
    const struct letter letter = {.sort = LETTER_EFFECT_RESULT,
                                  .to = request->actor,
                                  .correlation = request->correlation,
                                  .extra = rl_slice(time, sizeof time),
                                  .payload = request->payload};
    const struct agenda_put put = {.key = rl_effect_entry(key, PART_REQUEST),
                                   .size = rl_letter_size(&letter)};
    uint8_t *value;
    relive_status status = rl_draft_put(draft, &put, &value, NULL, error);
    if (status == RELIVE_OK)
        rl_letter_put(&letter, value);
    return status;
}

relive_status rl_effect_read_request(struct request *request, const struct agenda_entry *entry,
                                     relive_error *error)
{
    struct letter letter;
    if (!rl_letter_parse(&letter, entry->value) || letter.extra.size != sizeof(uint64_t))
        return malformed(entry, error);
    *request = (struct request){.actor = letter.to,
                                .correlation = letter.correlation,
                                .time = (int64_t)rl_get_u64(letter.extra.data),
                                .payload = letter.payload};
    return RELIVE_OK;
}

relive_status rl_effect_show(struct shown_effect *shown, const struct agenda_entry *request_entry,
                             const struct progress *progress, struct arena *arena,
                             relive_error *error)
{
    struct request request;
    relive_status status = rl_effect_read_request(&request, request_entry, error);
    if (status != RELIVE_OK)
        return status;
    const struct letter letter = {.payload = request.payload};
    shown->effect =
        (relive_effect){.actor = request.actor,
                        .correlation = request.correlation,
                        .request = rl_letter_lend(&letter, &shown->message, arena),
                        .requested_at = request.time,
                        .position = request_entry->place.position,
                        .attempt = progress->attempts,
                        .last_error = progress->cause,
                        .retry_at = progress->due.lane == LANE_PUT_OFF ? progress->due.time : 0};
    rl_effect_key_print(request_entry->key.owner, shown->effect.key);
    return RELIVE_OK;
}

void rl_effect_write_extra(struct buffer *to, bool has_failed, uint32_t attempts,
                           const struct payload *request)
{
    uint8_t *room =
        rl_buffer_extend(to, 1 + rl_varint_size(attempts) + rl_payload_stored_size(request));
    if (!room)
        return;
    *room = has_failed;
    rl_payload_store(request, rl_put_varint(room + 1, attempts));
}

bool rl_effect_parse_extra(struct result_extra *extra, struct slice stored)
{
    struct reader reader = rl_reader(stored);
    extra->has_failed = rl_read_u8(&reader) != 0;
    extra->attempts = (uint32_t)rl_read_varint(&reader);
    return !reader.failed && rl_message_parse(&extra->request, rl_slice(reader.at, reader.left));
}
