/* The journal: ordered, checksummed, durable events, usable without actors. Room: journal.
 *
 * One process at a time owns a store and writes to it; any number read alongside. A journal may be
 * used from many threads at once; a cursor, from one at a time. A process can have a given store
 * open only once.
 *
 * A child made by fork may exec, exit or live on, and open other stores, or this one once its
 * parent has ended. It never keeps the store from its next owner. It must not use its parent's
 * handles: closing them and the calls that wait give RELIVE_MISUSE and do nothing, and others are
 * undefined. So a daemon forks before it opens. No descriptor survives exec, but for one case:
 * LMDB's own for data.mdb, which holds no lock, if another thread forks just while that file is
 * being opened.
 *
 * Damage to Relive's own bytes gives RELIVE_DAMAGED. Damage to LMDB's page headers can crash the
 * process that reads them: check a doubtful file with `relive verify`, which contains the crash.
 *
 * Calls that wait (append, delete, wait, compact, rebuild and close) must not be made on one of the
 * library's own threads, such as from an actor. There they do nothing, and give RELIVE_MISUSE. */
#ifndef RELIVE_JOURNAL_H
#define RELIVE_JOURNAL_H

#include <relive/log.h>
#include <relive/message.h>

RELIVE_BEGIN_DECLARATIONS

/* An open store. */
typedef struct relive_journal relive_journal;

/* What a store is opened for. */
typedef enum relive_access {
    RELIVE_READ = 1,   /* changes nothing, and works beside an owner */
    RELIVE_WRITE = 2,  /* owns a store that exists */
    RELIVE_CREATE = 3, /* the same, but first makes it if the path is absent or an empty folder */
} relive_access;

/* Whether a store can take more. */
typedef enum relive_health {
    RELIVE_HEALTH_OK = 0,
    RELIVE_HEALTH_LOW = 1,    /* most of the budget is used, by what cannot be reclaimed */
    RELIVE_HEALTH_FULL = 2,   /* turns that add are refused; reading and trimming go on */
    RELIVE_HEALTH_FAILED = 3, /* a commit has failed, and the store has not reopened yet */
} relive_health;

/* "ok", "low", "full" or "failed". */
RELIVE_API const char *relive_health_name(relive_health health);

/* A store's health, and the figures behind it. */
typedef struct relive_health_report {
    relive_health health;
    uint64_t used_bytes; /* of the store's files, less the room in them that is free for reuse */
    uint64_t max_bytes;  /* 0 without a budget */
} relive_health_report;

/* Hears of each change, in order; a store starts as RELIVE_HEALTH_OK. It runs on a thread of the
 * library's that does nothing else, until the journal has closed. The report is lent. */
typedef void relive_health_fn(void *context, const relive_health_report *report);

/* For `max_bytes` below. */
#define RELIVE_NO_BUDGET UINT64_MAX

/* For relive_journal_open, and for `journal` in relive_options. */
typedef struct relive_journal_options {
    size_t size;
    relive_log_fn *log; /* hears of failed commits, reopening and skipped snapshots */
    void *log_context;

    /* For a store that may be damaged: opening first walks the structure of the whole data file.
     * An owner that finds it broken copies the store into new files, or refuses if that would lose
     * an event. */
    bool check_pages;

    size_t ring_bytes;            /* the commit ring of a new store; 16 MiB, at least 64 KiB */
    size_t max_uncommitted_bytes; /* past this, turns wait for the disk; 8 MiB */
    size_t index_run_entries;     /* index entries kept in memory before they are written; 256 K */
    /* How long after a turn was trimmed its command id is still known, at least; 7 days. */
    uint64_t ids_kept_ms;

    /* A bound on the size of all the store's files, at least 2 MiB. The store remembers it: 0 keeps
     * what it has, and RELIVE_NO_BUDGET lifts it. Readers ignore these three. */
    uint64_t max_bytes;
    relive_health_fn *health;
    void *health_context;
} relive_journal_options;
#define RELIVE_JOURNAL_OPTIONS_INIT .size = sizeof(relive_journal_options)

/* Opens a folder or a PostgreSQL URL, for relive_journal_close. RELIVE_NOT_FOUND,
 * RELIVE_NOT_A_STORE, RELIVE_NEWER_FORMAT and RELIVE_OWNED change nothing. */
RELIVE_API relive_status relive_journal_open(const char *store, relive_access access,
                                             const relive_journal_options *options,
                                             relive_journal **journal, relive_error *error);
/* Frees the journal whatever it returns; nothing acknowledged depends on it. No other call may be
 * running, and its cursors must be closed. Takes NULL. */
RELIVE_API relive_status relive_journal_close(relive_journal *journal, relive_error *error);

/* ---- Writing ---- */

/* For `expected_seq`: append wherever the actor is. */
#define RELIVE_ANY_SEQ UINT64_MAX

/* Your own note on an event. A list of them ends in {0}, and holds each key once. */
typedef struct relive_pair {
    const char *key;
    const char *value;
} relive_pair;

/* An event to append. In an array, each starts from the _INIT macro. */
typedef struct relive_new_event {
    size_t size;
    const ProtobufCMessage *payload;
    bool has_time; /* the event has a time of its own */
    int64_t time;

    /* Its metadata, as in relive_event. All optional, and all UTF-8. */
    const char *correlation;
    const char *cause;
    const char *const *tags;
    const relive_pair *pairs;
} relive_new_event;
#define RELIVE_NEW_EVENT_INIT .size = sizeof(relive_new_event)

/* One turn: its events are stored together or not at all. In an array, each starts from the _INIT
 * macro. */
typedef struct relive_append {
    size_t size;
    const char *actor;
    uint64_t expected_seq; /* the actor's highest number (0 if it is new), or RELIVE_ANY_SEQ */
    const relive_new_event *events;
    size_t event_count;

    /* Set by the call. */
    relive_status status;
    uint64_t seq;      /* the actor's highest number after it; on a conflict, the one it has */
    uint64_t position; /* of its last event */
} relive_append;
#define RELIVE_APPEND_INIT .size = sizeof(relive_append)

/* Stores the turns in order, sharing syncs with each other and with other threads, and returns once
 * they are on disk. A turn that is invalid or conflicts is refused alone and takes no number.
 * Returns the status of the first turn that failed, which `error` describes. A turn that the store
 * fails on takes the rest of the call with it, so none is stored on top of a lost one. The
 * descriptors of protobuf payloads must outlive the journal. */
RELIVE_API relive_status relive_journal_append(relive_journal *journal, relive_append *appends,
                                               size_t count, relive_error *error);

/* Deletes an actor's events up to `to_seq`, or up to its highest if that is lower. Nothing checks
 * that a snapshot covers them. Numbers are never reused. Their room is reclaimed in the background.
 */
RELIVE_API relive_status relive_journal_delete(relive_journal *journal, const char *actor,
                                               uint64_t to_seq, relive_error *error);

/* ---- Reading ---- */

/* In place of a position: that of the store's newest turn. */
#define RELIVE_NEWEST UINT64_MAX

/* A stored event, as a cursor lends it. */
typedef struct relive_event {
    uint64_t position; /* rises in commit order over the whole store, and may skip */
    const char *actor;
    uint64_t seq;
    int64_t time; /* its own, else `recorded` */
    int64_t recorded;
    const relive_message *message;
    const char *command_id;  /* of the command that caused it, or NULL */
    const char *correlation; /* shared by all that came of one request, or NULL */
    const char *cause; /* the command's id, or the durable message's or timer's name; or NULL */
    const char *const *tags;  /* never NULL; ends in NULL */
    const relive_pair *pairs; /* never NULL; ends in a NULL key */
} relive_event;

/* Where an actor's history stands. */
typedef struct relive_head {
    uint64_t seq;        /* the highest number ever written; 0 for an unknown actor */
    uint64_t deleted_to; /* the events up to this number are gone */
    bool finished;       /* by relive_finish: it takes no more events */
    bool gone;           /* it is finished, and its time is up: it has no state any more */
    bool erased;         /* by relive_erase: at `deleted_to` its state is an empty one */
    uint8_t reserved[5];
} relive_head;

/* Bounds are inclusive, and zero means zero here: start from RELIVE_WHOLE_HISTORY. */
typedef struct relive_range {
    uint64_t from_seq;
    uint64_t to_seq;
    uint64_t limit;
} relive_range;
#define RELIVE_WHOLE_HISTORY      \
    {                             \
        1, UINT64_MAX, UINT64_MAX \
    }

/* A place in the feed. Keep it to go on later; a zeroed one is the start. */
typedef struct relive_bookmark {
    uint8_t store_id[16]; /* all zero, or checked: another store's bookmark is RELIVE_CONFLICT */
    uint64_t position;    /* the last one seen */
} relive_bookmark;

/* Holds no transaction and no lock between calls, so it may stay open for any length of time. */
typedef struct relive_cursor relive_cursor;

/* One actor's retained events, up to the highest that it has now. `range` may be NULL. */
RELIVE_API relive_status relive_journal_read(relive_journal *journal, const char *actor,
                                             const relive_range *range, relive_cursor **cursor,
                                             relive_error *error);
/* All retained events in commit order, from after `after`, which may be NULL. A feed reads ahead,
 * so it may still give events that were deleted a moment ago. Where salvage lost later positions,
 * its first step gives RELIVE_DAMAGED, until that loss is accepted. */
RELIVE_API relive_status relive_journal_feed(relive_journal *journal, const relive_bookmark *after,
                                             relive_cursor **cursor, relive_error *error);

/* An event passes if it matches any entry of each list that is given. Each list ends in NULL; one
 * with nothing before that matches no event. */
typedef struct relive_filter {
    size_t size;
    const char *const *kinds; /* the part of an actor's name before its first slash */
    const char *const *types; /* as stored, before any upcaster */
    const char *const *tags;
    const char *const *correlations;
} relive_filter;
#define RELIVE_FILTER_INIT .size = sizeof(relive_filter)

/* From here on the cursor lends only events that pass, and a range's `limit` counts only those. A
 * feed's bookmark moves past the others too. Damage is told whatever it may hide. The filter is
 * copied and replaces an earlier one, unless the call fails; NULL lets all pass. */
RELIVE_API relive_status relive_cursor_filter(relive_cursor *cursor, const relive_filter *filter,
                                              relive_error *error);
/* The type of the notice that an actor was erased. Its data is the JSON `{}`, and its number is the
 * actor's highest at that time. */
#define RELIVE_ERASED "relive.Erased"
/* From here on a feed also lends those notices, as events. Of a filter, only `kinds` holds them
 * back. */
RELIVE_API void relive_cursor_tell_erasures(relive_cursor *cursor);
/* Lends the next event until the next call. After RELIVE_END a feed may have more later.
 * RELIVE_DAMAGED stands in the place of events that cannot be read; the next call goes past them.
 * So does RELIVE_HISTORY_GONE, in a history, for events deleted and reclaimed while it was open. */
RELIVE_API relive_status relive_cursor_next(relive_cursor *cursor, const relive_event **event,
                                            relive_error *error);
/* Waits until a feed may have more: RELIVE_OK or RELIVE_TIMEOUT. */
RELIVE_API relive_status relive_cursor_wait(relive_cursor *cursor, uint32_t timeout_ms,
                                            relive_error *error);
/* The actor's numbers when relive_journal_read was called; zero for a feed. */
RELIVE_API relive_head relive_cursor_head(const relive_cursor *cursor);
/* A feed's place, for relive_journal_feed. */
RELIVE_API relive_bookmark relive_cursor_bookmark(const relive_cursor *cursor);
/* Takes NULL. */
RELIVE_API void relive_cursor_close(relive_cursor *cursor);

/* An actor's numbers now. An unknown actor is no error. */
RELIVE_API relive_status relive_journal_head(relive_journal *journal, const char *actor,
                                             relive_head *head, relive_error *error);

/* The schema that a protobuf type had at `position` (or RELIVE_NEWEST), from the store
 * alone. It works with relive_message_as and lives as long as the journal. RELIVE_NEWER_FORMAT if
 * a later version of Relive stored it in a form that this one cannot read. */
RELIVE_API relive_status relive_journal_schema(relive_journal *journal, const char *type,
                                               uint64_t position,
                                               const ProtobufCMessageDescriptor **descriptor,
                                               relive_error *error);

/* ---- The store as a whole ---- */

/* One actor in a listing. */
typedef struct relive_actor_info {
    const char *actor;
    relive_head head;
    const char *damage; /* NULL, or why `head` may be too low */
} relive_actor_info;

/* Runs on the caller's thread, outside any transaction. Any status but RELIVE_OK ends the listing,
 * which then returns it. */
typedef relive_status relive_actor_fn(void *context, const relive_actor_info *actor);

/* Lists every actor that ever had an event, sorted by name, byte for byte. It reads the whole log
 * and holds the names in memory. If it met damage it lists what it could, then says so. */
RELIVE_API relive_status relive_list_actors(relive_journal *journal, relive_actor_fn *each,
                                            void *context, relive_error *error);

/* For relive_journal_describe to fill in. Start it with its _INIT macro. */
typedef struct relive_journal_info {
    size_t size;
    uint8_t store_id[16];
    uint32_t format;

    uint64_t events; /* retained */
    uint64_t actors;
    uint64_t snapshots;
    uint64_t position; /* of the newest turn */

    int64_t owner; /* the process that has it open for writing, or 0 */
    bool unclean;  /* when this handle was opened, the last owner had ended without closing */
    uint64_t turns_taken_over; /* from the ring, when this handle was opened for writing */

    relive_health health; /* only the owner knows of RELIVE_HEALTH_FAILED */
    uint64_t bytes;       /* of the store's files */
    uint64_t used_bytes;  /* these two as in relive_health_report */
    uint64_t max_bytes;
} relive_journal_info;
#define RELIVE_JOURNAL_INFO_INIT .size = sizeof(relive_journal_info)

/* Takes the same time on a store of any size. With RELIVE_DAMAGED, `info` has what could be read.
 */
RELIVE_API relive_status relive_journal_describe(relive_journal *journal, relive_journal_info *info,
                                                 relive_error *error);

/* For relive_journal_compact. */
typedef struct relive_compact_options {
    size_t size;
    bool exceed_budget;    /* go ahead even if the old and new files together pass `max_bytes` */
    uint64_t range_events; /* events in a sealed range, which a feed reads at once; 1,000,000 */
} relive_compact_options;
#define RELIVE_COMPACT_OPTIONS_INIT .size = sizeof(relive_compact_options)

/* Rewrites the store compressed and grouped by actor, keeping every retained event at its position.
 * Writers wait only for the final swap; readers carry on. A crash at any point leaves the old or
 * the new files, whole. A damaged log is refused and left as it is; so is a disk that lacks the
 * room, with RELIVE_NOT_STORED. If another thread closes the journal, it may end with
 * RELIVE_STOPPED. */
RELIVE_API relive_status relive_journal_compact(relive_journal *journal,
                                                const relive_compact_options *options,
                                                relive_error *error);

/* Drops the index and the totals, and derives them from the log again. An index that still says
 * whose events a damaged block held is kept, with RELIVE_DAMAGED. */
RELIVE_API relive_status relive_journal_rebuild(relive_journal *journal, relive_error *error);

/* Something that relive_verify or relive_salvage has found wrong. */
typedef struct relive_problem {
    relive_status status;
    const char *actor;       /* NULL where it is not known, or no one actor is touched */
    uint64_t first_position; /* both 0 where the problem has no place in the log */
    uint64_t last_position;
    bool derived; /* relive_journal_rebuild mends it, and nothing is lost */
    bool spare;   /* in a spare copy or in bookkeeping, and no record; compacting mends it */
    bool marked;  /* a loss that salvage has recorded: see <relive/salvage.h> */
    const char *text;
} relive_problem;

/* Runs on the caller's thread, outside any transaction. The problem is lent. */
typedef void relive_problem_fn(void *context, const relive_problem *problem);

RELIVE_END_DECLARATIONS
#endif
