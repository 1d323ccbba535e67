/* Laying out envelopes: the header, the data, the correlation, the type, the note, then the asker's
 * part. */
#include "runtime/core/envelope.h"

#include "runtime/core/core.h"

static char *put_text(uint8_t **at, struct slice text)
{
    char *copy = (char *)*at;
    *at = rl_put_slice(*at, text);
    *(*at)++ = '\0';
    return copy;
}

static void attach_asking(struct envelope *envelope, struct asking *asking)
{
    asking->answer = (relive_answer){.error = ""};
    asking->envelope = envelope;
    asking->arena = rl_arena(envelope->system->host.allocator);
    envelope->asking = asking;
}

/* With room for the pointer that a rewrite puts there. */
static size_t room_for_data(size_t size)
{
    return size < sizeof(void *) ? sizeof(void *) : size;
}

static struct envelope *create(relive_system *system, struct worker *worker,
                               const struct payload *payload, const char *note,
                               const char *correlation, bool asked)
{
    static const struct payload nothing = {.encoding = RELIVE_BYTES};
    if (!payload)
        payload = &nothing;
    struct slice note_text = note ? rl_slice_of(note) : rl_slice(NULL, 0);
    size_t data_room = room_for_data(payload->size);
    /* A descriptor outlives the system, so its name needs no copy. */
    size_t size = sizeof(struct envelope) + data_room +
                  (payload->descriptor ? 0 : payload->type.size + 1) +
                  (note ? note_text.size + 1 : 0) + (correlation ? strlen(correlation) + 1 : 0);
    size = (size + alignof(struct asking) - 1) & ~(alignof(struct asking) - 1);
    bool is_spare = worker && !asked && size <= SPARE_BYTES;
    struct envelope *envelope =
        is_spare ? rl_spare_take(&worker->spares, &system->depot)
                 : rl_allocate(system->host.allocator, size + (asked ? sizeof(struct asking) : 0));
    if (!envelope)
        return NULL;

    rl_zero(envelope, sizeof *envelope);
    envelope->is_spare = is_spare;
    envelope->encoding = (uint8_t)payload->encoding;
    envelope->type_size = (uint16_t)payload->type.size;
    envelope->size = (uint32_t)payload->size;
    envelope->descriptor = payload->descriptor;
    envelope->system = system;
    if (payload->size)
        rl_payload_encode(payload, envelope->data);
    uint8_t *at = envelope->data + data_room;
    if (correlation) {
        envelope->is_correlated = true;
        put_text(&at, rl_slice_of(correlation));
    }
    envelope->type = payload->descriptor ? payload->descriptor->name : put_text(&at, payload->type);
    if (note)
        envelope->note = put_text(&at, note_text);
    if (asked)
        attach_asking(envelope, (struct asking *)(void *)((uint8_t *)envelope + size));
    return envelope;
}

struct envelope *rl_envelope_create(relive_system *system, const struct payload *payload,
                                    const char *note, bool asked)
{
    return create(system, NULL, payload, note, NULL, asked);
}

struct envelope *rl_envelope_create_correlated(relive_system *system, const struct payload *payload,
                                               const char *note, const char *correlation,
                                               bool asked)
{
    return create(system, NULL, payload, note, correlation, asked);
}

struct envelope *rl_envelope_take(struct courier *courier, const struct payload *payload,
                                  const char *note, const char *correlation, bool asked)
{
    return create(courier->system, courier->worker, payload, note, correlation, asked);
}

void rl_envelope_give_back(struct courier *courier, struct envelope *envelope)
{
    if (envelope->is_spare && !envelope->is_rewritten && courier->worker)
        rl_spare_keep(&courier->worker->spares, &courier->system->depot, envelope);
    else
        rl_envelope_free(envelope);
}

struct envelope *rl_envelope_create_signal(relive_system *system, enum envelope_kind kind,
                                           const char *type, bool asked)
{
    struct envelope *envelope = rl_envelope_create(system, NULL, NULL, asked);
    if (envelope) {
        envelope->kind = (uint8_t)kind;
        envelope->type = type;
        envelope->type_size = (uint16_t)strlen(type);
    }
    return envelope;
}

struct envelope *rl_envelope_copy(const struct envelope *envelope, const char *note)
{
    struct payload payload = rl_envelope_payload(envelope);
    struct envelope *copy =
        create(envelope->system, NULL, &payload, note, rl_envelope_correlation(envelope), false);
    if (copy) {
        copy->sender = envelope->sender;
        copy->to = envelope->to;
    }
    return copy;
}

static struct envelope *content_of(const struct envelope *envelope)
{
    struct envelope *content = NULL;
    if (envelope->is_rewritten)
        memcpy(&content, envelope->data, sizeof content);
    return content;
}

static const uint8_t *data_of(const struct envelope *envelope)
{
    return envelope->is_rewritten ? content_of(envelope)->data : envelope->data;
}

const char *rl_envelope_find_correlation(const struct envelope *envelope)
{
    return (const char *)data_of(envelope) + room_for_data(envelope->size);
}

void rl_envelope_rewrite(struct envelope *envelope, struct envelope *content)
{
    rl_envelope_free(content_of(envelope));
    memcpy(envelope->data, &content, sizeof content);
    envelope->is_rewritten = true;
    envelope->is_correlated = content->is_correlated;
    envelope->encoding = content->encoding;
    envelope->type = content->type;
    envelope->type_size = content->type_size;
    envelope->size = content->size;
    envelope->descriptor = content->descriptor;
}

void rl_envelope_free(struct envelope *envelope)
{
    if (!envelope)
        return;
    struct asking *asking = envelope->asking;
    const struct allocator *allocator =
        asking ? asking->arena.allocator : envelope->system->host.allocator;
    if (asking && asking->arena.newest)
        rl_arena_free(&asking->arena);
    if (envelope->is_rewritten)
        rl_release(allocator, content_of(envelope));
    rl_release(allocator, envelope);
}

struct payload rl_envelope_payload(const struct envelope *envelope)
{
    return (struct payload){.type = rl_slice(envelope->type, envelope->type_size),
                            .encoding = (relive_encoding)envelope->encoding,
                            .descriptor = envelope->descriptor,
                            .data = data_of(envelope),
                            .size = envelope->size};
}

const relive_message *rl_envelope_lend(const struct envelope *envelope, relive_message *message,
                                       struct arena *arena)
{
    message->type = rl_slice(envelope->type, envelope->type_size);
    message->data = rl_slice(data_of(envelope), envelope->size);
    message->encoding = (relive_encoding)envelope->encoding;
    message->descriptor = envelope->descriptor;
    return rl_message_lend(message, arena);
}
