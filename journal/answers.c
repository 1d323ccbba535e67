/* The time runs from the trim, not from the turn: whoever trims an old store may still resend its
 * input. Deletions are folded into the actor's last, and an actor that is trimmed all the time
 * always has a recent one; so the first rewrite of a trimmed turn stamps it with that one's time.
 */
#include "journal/answers.h"

#include "base/age.h"
#include "journal/handle.h"

static int64_t trimmed_at(const struct record *record, const struct last_deletion *last)
{
    struct slice stamp;
    if (rl_record_find_section(record, SECTION_TRIMMED, &stamp) && stamp.size == sizeof(int64_t))
        return (int64_t)rl_get_u64(stamp.data);
    return last->recorded;
}

static bool is_lasting(const struct record *record)
{
    struct stored_answer answer = {0};
    return rl_record_answer(record, &answer) && answer.command_hash == LASTING_COMMAND_HASH;
}

bool rl_record_age(const relive_journal *journal, struct record *record,
                   const struct last_deletion *last, struct buffer *scratch)
{
    record->flags &= (uint8_t)~RECORD_FINISHED;
    if (!(record->flags & RECORD_COMMAND))
        return true;
    int64_t stamp = trimmed_at(record, last);
    bool has_expired = !is_lasting(record) &&
                       stamp <= rl_time_less_ms(rl_wall_us(&journal->host), journal->ids_kept_ms);
    if (has_expired)
        record->flags &= (uint8_t)~RECORD_COMMAND;

    rl_buffer_clear(scratch);
    struct reader reader = rl_reader(record->sections);
    for (struct section section; rl_section_read(&reader, &section);) {
        bool is_of_command = section.tag == SECTION_COMMAND || section.tag == SECTION_ANSWER;
        if (section.tag == SECTION_TRIMMED || (is_of_command && has_expired))
            continue;
        rl_buffer_append_u8(scratch, section.tag);
        rl_buffer_append_sized(scratch, section.bytes);
        if (section.tag == SECTION_ANSWER) {
            rl_buffer_append_u8(scratch, SECTION_TRIMMED);
            rl_buffer_append_varint(scratch, sizeof stamp);
            rl_buffer_append_u64(scratch, (uint64_t)stamp);
        }
    }
    /* What is malformed is left for the caller to find. */
    if (!reader.failed)
        record->sections = rl_buffer_slice(scratch);
    return !scratch->failed;
}
