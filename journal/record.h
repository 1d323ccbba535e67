/* A record: one turn as bytes, the same in every back end.
 *
 *     record  := varint size of the rest, u8 flags, varint size of the name, the name, NUL,
 *                varint seq_before, varint event_count, section*
 *     section := u8 tag, varint size, bytes
 *
 * A record holds neither its position nor the time of its commit: what contains it does. It takes
 * one position for each event, or one if it has none, and is known by the last of them. A long turn
 * is cut between events into several records, which are committed together; the last one has
 * RECORD_END. Readers skip sections with a tag that they do not know. */
#ifndef RELIVE_JOURNAL_RECORD_H
#define RELIVE_JOURNAL_RECORD_H

#include "base/message.h"

/* A turn is cut so that each record fits a one-page block, unless one event alone is larger. */
enum {
    RECORD_TARGET_BYTES = 4000
};

enum record_flag {
    RECORD_END = 1,      /* the turn ends here */
    RECORD_SYSTEM = 2,   /* not an actor's: a schema, named after its type, or else unnamed */
    RECORD_COMMAND = 4,  /* it has a SECTION_COMMAND, which comes first */
    RECORD_DELETION = 8, /* it has a SECTION_DELETION, which comes first */
    RECORD_AGENDA = 16,  /* it has changes to the agenda */
    RECORD_LOSS = 64,    /* it is a mark of loss: see journal/loss.h */
    RECORD_FINISHED =
        128, /* the actor takes no more events: on its last turn, and deletions since */
};

enum section_tag {
    SECTION_EVENT = 1,      /* a stored payload */
    SECTION_METADATA = 2,   /* about the next event: see journal/metadata.h */
    SECTION_EVENT_TIME = 3, /* i64, about the next event */
    /* varint size of the id, the id, NUL. In every record of the turn, so that each event can name
     * its command. */
    SECTION_COMMAND = 4,
    /* u64 hash of the command's payload, u8 status (ok or rejected), then the stored reply if there
     * is one, or the rejection's text. In the turn's last record. */
    SECTION_ANSWER = 5,
    /* varint deleted_to, varint events that it takes off the total, u8 flags: 1 if it stands in for
     * the actor's first event in the count of actors, which compaction has removed, 2 if the
     * actor is gone, and 4 if it is erased. With 1, a varint follows: how many earlier deletions
     * are folded into it. */
    SECTION_DELETION = 6,
    SECTION_SCHEMA = 7, /* see base/schema.h */
    /* In the turn's last record, after all else; see journal/agenda/change.h. */
    SECTION_PUT = 8,
    SECTION_REMOVE = 9,
    SECTION_TRIMMED = 16, /* i64, after an answer: its turn had been trimmed by then */
    /* u64 key in the index, XXH3-128 of the id, u8 status: all that an erasure leaves of a command.
     * It comes first, in a record with neither events nor RECORD_COMMAND. */
    SECTION_ERASED_COMMAND = 20,
    SECTION_ERASURE = 21, /* empty, and first: the record is a notice; see journal/erasure.h */
    SECTION_LOSS = 24,
};

/* A parsed view. It borrows the bytes. */
struct record {
    struct slice bytes; /* all of it, from its size on */
    uint8_t flags;
    struct slice name; /* a NUL follows it */
    uint64_t seq_before;
    uint64_t event_count;
    struct slice sections;
};

/* Takes the next record off the reader. False if it is malformed. Sections are not looked into. */
bool rl_record_read(struct reader *reader, struct record *record);

static inline uint64_t rl_record_positions(const struct record *record)
{
    return record->event_count ? record->event_count : 1;
}

/* Whether an actor's record is part of its history. */
static inline bool rl_record_is_history(const struct record *record)
{
    return record->event_count ||
           (record->flags & (RECORD_DELETION | RECORD_FINISHED | RECORD_LOSS));
}

/* The size of all that comes before a record's sections. Only their size is looked at. */
size_t rl_record_header_size(const struct record *record);
/* Writes that much, and returns where the sections go. */
uint8_t *rl_record_put_header(uint8_t *to, const struct record *record);
/* Appends the header and the sections. Its `bytes` are ignored. */
void rl_record_write(struct buffer *to, const struct record *record);

struct section {
    uint8_t tag;
    struct slice bytes;
};

/* Takes the next section off the reader. False at the end, or with `failed` set if malformed. */
static inline bool rl_section_read(struct reader *sections, struct section *section)
{
    if (!sections->left)
        return false;
    section->tag = rl_read_u8(sections);
    section->bytes = rl_read_sized(sections);
    return !sections->failed;
}

/* The first section with this tag. False if there is none. */
bool rl_record_find_section(const struct record *record, uint8_t tag, struct slice *bytes);

/* The size of a whole section that holds `size` bytes. */
static inline size_t rl_section_size(size_t size)
{
    return 1 + rl_varint_size(size) + size;
}

/* Writes the tag and the size, and returns where the bytes go. */
static inline uint8_t *rl_section_put_header(uint8_t *to, uint8_t tag, size_t size)
{
    *to = tag;
    return rl_put_varint(to + 1, size);
}

/* The id, which a NUL follows. False if the record has none, or a malformed one. */
bool rl_record_command_id(const struct record *record, struct slice *id);

enum {
    ERASED_COMMAND_BYTES = 8 + 16 + 1
};

/* For a section that comes first if it is there. */
static inline bool rl_record_starts_with(const struct record *record, uint8_t tag)
{
    return record->sections.size && record->sections.data[0] == tag;
}

/* False if the record has no SECTION_ERASED_COMMAND, or a malformed one. */
bool rl_record_erased_command(const struct record *record, struct slice *bytes);

/* An event, with what the sections before it say about it. */
struct stored_event {
    relive_message message; /* ready for rl_message_lend */
    struct slice metadata;  /* well formed; empty if it has none */
    bool has_time;
    int64_t time;
};

/* Takes sections off the reader up to and including the next event. False at the end, or with
 * `failed` set if they are malformed. */
bool rl_event_read(struct reader *sections, struct stored_event *event);

struct deletion {
    uint64_t deleted_to;
    uint64_t events;   /* that it takes off the total */
    bool stands_in;    /* for the actor's first event */
    bool is_gone;      /* the actor is finished, and no snapshot stands for its events */
    bool is_erased;    /* at `deleted_to` its state is an empty one */
    uint64_t replaces; /* earlier deletions; only with `stands_in` */
};

enum {
    DELETION_MAX_BYTES = 2 + 3 * VARINT_MAX_BYTES + 1
};

/* False if the record is no deletion, or a malformed one. */
bool rl_record_deletion(const struct record *record, struct deletion *deletion);
/* Writes the whole section, and returns it. */
struct slice rl_deletion_put(uint8_t to[DELETION_MAX_BYTES], const struct deletion *deletion);

/* Appends a system record with no name and no section. A back end marks a new epoch with it. */
void rl_record_write_epoch(struct buffer *to);

/* What records are looked up by. */
enum subject_kind {
    SUBJECT_HISTORY = 1,  /* an actor's records that hold events, a deletion or its finish */
    SUBJECT_COMMAND = 2,  /* the record that holds an actor's answer to a command id */
    SUBJECT_DELETION = 3, /* an actor's deletions */
    SUBJECT_SCHEMA = 4,   /* the versions of a type */
    SUBJECT_LOSS = 5,     /* an actor's marks of loss, or without a name the store's */
};

struct subject {
    enum subject_kind kind;
    struct slice name;
    struct slice id; /* for SUBJECT_COMMAND */
    bool is_erased;  /* then `id` is a SECTION_ERASED_COMMAND */
};

enum {
    RECORD_MAX_SUBJECTS = 4
};

/* The subjects that must find this record. Returns how many. */
size_t rl_record_subjects(const struct record *record,
                          struct subject subjects[RECORD_MAX_SUBJECTS]);
bool rl_record_matches(const struct record *record, const struct subject *subject);
/* Subjects can share a hash: rl_record_matches settles it. */
uint64_t rl_subject_hash(const struct subject *subject);

/* A fold of the log. */
struct totals {
    uint64_t events; /* retained */
    uint64_t actors;
    uint64_t deletions; /* ever made; while there is none, nobody need look for one */
    uint64_t position;  /* of the newest record that is not a system record */
};

void rl_totals_add(struct totals *totals, const struct record *record, uint64_t position);

/* Records copied out of a back end, in the order of their positions. */
struct record_place {
    uint64_t position; /* the record's last */
    int64_t recorded;
    size_t offset; /* in the list's bytes */
};

struct record_list {
    struct buffer bytes;
    struct record_place *places;
    size_t count;
    size_t capacity;
};

static inline struct record_list rl_record_list(const struct allocator *allocator)
{
    return (struct record_list){.bytes = rl_buffer(allocator)};
}

/* Copies a record that rl_record_read accepted. False if memory runs out. */
bool rl_record_list_add(struct record_list *list, struct slice bytes, uint64_t position,
                        int64_t recorded);
struct record rl_record_list_get(const struct record_list *list, size_t index);
/* Puts the records from `first` on in the order of their positions. */
void rl_record_list_sort(struct record_list *list, size_t first);
void rl_record_list_clear(struct record_list *list);
void rl_record_list_free(struct record_list *list);

#endif
