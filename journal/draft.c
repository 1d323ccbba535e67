/* Writing a turn down as sections, and cutting it into records. */
#include "journal/draft.h"

#include "base/error.h"
#include "base/hash.h"

#include <relive/limits.h>

enum {
    KEPT_BYTES = 256 * 1024,
    TIME_BYTES = 8,
    ANSWER_HEAD_BYTES = 8 + 1,
    /* With less room than this beside its name and id, a record gives up on fitting one page. */
    SMALLEST_ROOM_BYTES = 1000,
};

void rl_draft_clear(struct draft *draft)
{
    if (draft->sections.capacity > KEPT_BYTES)
        rl_buffer_free(&draft->sections);
    if (draft->changes.capacity > KEPT_BYTES)
        rl_buffer_free(&draft->changes);
    rl_buffer_clear(&draft->sections);
    rl_buffer_clear(&draft->changes);
    draft->event_count = draft->delete_to = 0;
    draft->put_count = 0;
    draft->flags = 0;
    draft->command_id = rl_slice(NULL, 0);
}

void rl_draft_free(struct draft *draft)
{
    rl_buffer_free(&draft->sections);
    rl_buffer_free(&draft->changes);
    rl_draft_clear(draft);
}

static relive_status extend_part(struct draft *draft, struct buffer *part, size_t size,
                                 uint8_t **room, relive_error *error)
{
    if (size > RELIVE_MAX_TURN_BYTES - draft->sections.size - draft->changes.size)
        return rl_fail(error, RELIVE_INVALID,
                       "the turn would store more than the limit of %zu bytes; split it into "
                       "several",
                       RELIVE_MAX_TURN_BYTES);
    *room = rl_buffer_extend(part, size);
    if (*room)
        return RELIVE_OK;
    part->failed = false; /* what it held is untouched */
    return rl_no_memory(error);
}

static relive_status extend(struct draft *draft, size_t size, uint8_t **room, relive_error *error)
{
    return extend_part(draft, &draft->sections, size, room, error);
}

relive_status rl_draft_add_change(struct draft *draft, uint8_t tag, size_t size, uint8_t **room,
                                  relive_error *error)
{
    relive_status status = extend_part(draft, &draft->changes, rl_section_size(size), room, error);
    if (status == RELIVE_OK)
        *room = rl_section_put_header(*room, tag, size);
    return status;
}

static uint8_t *put_payload(uint8_t *to, uint8_t tag, const struct payload *payload, size_t size)
{
    to = rl_section_put_header(to, tag, size);
    rl_payload_store(payload, to);
    return to + size;
}

relive_status rl_draft_add_event(struct draft *draft, const struct payload *event,
                                 const struct metadata *metadata, const int64_t *time,
                                 relive_error *error)
{
    size_t event_size = rl_payload_stored_size(event);
    size_t metadata_size = metadata ? rl_metadata_size(metadata) : 0;
    size_t size = rl_section_size(event_size) +
                  (metadata_size ? rl_section_size(metadata_size) : 0) +
                  (time ? rl_section_size(TIME_BYTES) : 0);
    uint8_t *to;
    relive_status status = extend(draft, size, &to, error);
    if (status != RELIVE_OK)
        return status;
    if (metadata_size)
        to = rl_metadata_put(rl_section_put_header(to, SECTION_METADATA, metadata_size), metadata);
    if (time) {
        to = rl_section_put_header(to, SECTION_EVENT_TIME, TIME_BYTES);
        rl_put_u64(to, (uint64_t)*time);
        to += TIME_BYTES;
    }
    put_payload(to, SECTION_EVENT, event, event_size);
    draft->event_count++;
    return RELIVE_OK;
}

uint64_t rl_command_hash(const relive_message *command)
{
    return rl_hash(command->data, rl_hash(command->type, 0) + command->encoding);
}

relive_status rl_draft_set_answer(struct draft *draft, struct slice id, uint64_t command_hash,
                                  relive_status status, const struct payload *reply,
                                  const char *rejection, relive_error *error)
{
    bool has_reply = status == RELIVE_OK && reply;
    struct slice text = rl_slice_of(status != RELIVE_OK && rejection ? rejection : "");
    size_t size = ANSWER_HEAD_BYTES + (has_reply ? rl_payload_stored_size(reply) : text.size);
    uint8_t *to;
    relive_status extended = extend(draft, rl_section_size(size), &to, error);
    if (extended != RELIVE_OK)
        return extended;
    to = rl_section_put_header(to, SECTION_ANSWER, size);
    rl_put_u64(to, command_hash);
    to[ANSWER_HEAD_BYTES - 1] = (uint8_t)status;
    if (has_reply)
        rl_payload_store(reply, to + ANSWER_HEAD_BYTES);
    else
        rl_put_slice(to + ANSWER_HEAD_BYTES, text);
    draft->flags |= RECORD_COMMAND;
    draft->command_id = id;
    return RELIVE_OK;
}

void rl_draft_set_deletion(struct draft *draft, uint64_t to_seq)
{
    draft->flags |= RECORD_DELETION;
    draft->delete_to = to_seq;
}

void rl_draft_set_gone(struct draft *draft)
{
    rl_draft_set_deletion(draft, UINT64_MAX);
    draft->flags |= RECORD_FINISHED;
}

static size_t command_content_size(const struct draft *draft)
{
    return rl_varint_size(draft->command_id.size) + draft->command_id.size + 1;
}

static size_t command_section_size(const struct draft *draft)
{
    return draft->flags & RECORD_COMMAND ? rl_section_size(command_content_size(draft)) : 0;
}

/* Writes the record with the draft's command id in front of its sections, and the changes to the
 * agenda after those of the last. */
static bool write_piece(const struct draft *draft, struct record record, struct buffer *to)
{
    struct slice sections = record.sections;
    size_t command_size = command_section_size(draft);
    size_t changes_size = record.flags & RECORD_END ? draft->changes.size : 0;
    if (changes_size)
        record.flags |= RECORD_AGENDA;
    record.sections.size += command_size + changes_size;
    uint8_t *at = rl_buffer_extend(to, rl_record_header_size(&record) + record.sections.size);
    if (!at)
        return false;
    at = rl_record_put_header(at, &record);
    if (command_size) {
        at = rl_section_put_header(at, SECTION_COMMAND, command_content_size(draft));
        at = rl_put_slice(rl_put_varint(at, draft->command_id.size), draft->command_id);
        *at++ = 0;
    }
    rl_put_slice(rl_put_slice(at, sections), rl_slice(draft->changes.data, changes_size));
    return true;
}

/* The bytes of the next event, with the sections about it. All that follows the last event stays
 * with it, so that the record which ends a turn is always part of the actor's history. */
static size_t next_event_size(struct slice sections, bool is_last)
{
    if (is_last)
        return sections.size;
    struct reader reader = rl_reader(sections);
    for (struct section section; rl_section_read(&reader, &section);)
        if (section.tag == SECTION_EVENT)
            break;
    return sections.size - reader.left;
}

/* Moves as many events from the front of `rest` as fit, and at least one, into a record. */
static struct record cut_piece(struct record *rest, size_t room)
{
    struct record piece = *rest;
    piece.event_count = 0;
    piece.sections.size = 0;
    while (rest->event_count) {
        size_t size = next_event_size(rest->sections, rest->event_count == 1);
        if (piece.event_count && piece.sections.size + size > room) {
            piece.flags &= (uint8_t) ~(RECORD_END | RECORD_FINISHED);
            break;
        }
        piece.event_count++;
        piece.sections.size += size;
        rest->event_count--;
        rest->seq_before++;
        rest->sections = rl_slice(rest->sections.data + size, rest->sections.size - size);
    }
    return piece;
}

bool rl_draft_write(const struct draft *draft, struct slice name, uint64_t seq_before,
                    struct buffer *to)
{
    enum {
        LARGEST_FRAME_BYTES = 2 + 1 + 2 + 1 + VARINT_MAX_BYTES + 2
    };
    struct record rest = {.flags = draft->flags | RECORD_END,
                          .name = name,
                          .seq_before = seq_before,
                          .event_count = draft->event_count,
                          .sections = rl_buffer_slice(&draft->sections)};
    size_t overhead = LARGEST_FRAME_BYTES + name.size + command_section_size(draft);
    size_t room = overhead + SMALLEST_ROOM_BYTES <= RECORD_TARGET_BYTES
                      ? RECORD_TARGET_BYTES - overhead
                      : 2 * overhead;
    size_t size_before = to->size;
    bool written = true;
    if (rest.event_count <= 1 || rest.sections.size <= room)
        written = write_piece(draft, rest, to);
    else
        while (written && rest.event_count)
            written = write_piece(draft, cut_piece(&rest, room), to);
    if (!written) {
        to->size = size_before;
        to->failed = false;
    }
    return written;
}
