/* Every flag of every verb. A flag has one spelling and one kind of value wherever it is taken,
 * which is what lets it come anywhere, even before the verb. */
#ifndef RELIVE_CLI_FLAGS_H
#define RELIVE_CLI_FLAGS_H

enum flag {
    FLAG_NONE, /* ends a list */
    FLAG_ACCEPT_LOSS,
    FLAG_ACTOR,
    FLAG_ACTOR_FROM_FILENAME,
    FLAG_AFTER,
    FLAG_ARCHIVE,
    FLAG_AT,
    FLAG_AT_SEQ,
    FLAG_BEFORE,
    FLAG_CHECK,
    FLAG_COMPLETION,
    FLAG_CORRELATION,
    FLAG_CSV,
    FLAG_DISCARD,
    FLAG_DOT,
    FLAG_DROP,
    FLAG_DRY_RUN,
    FLAG_EXACT,
    FLAG_EXCEED_BUDGET,
    FLAG_FILENAME_FIELD,
    FLAG_FOLLOW,
    FLAG_FORGET,
    FLAG_FROM_SEQ,
    FLAG_HELP,
    FLAG_ID,
    FLAG_INTERVAL_MS,
    FLAG_IN_FLIGHT,
    FLAG_JSON,
    FLAG_KIND,
    FLAG_LAST,
    FLAG_LIMIT,
    FLAG_MAN,
    FLAG_NO_FALLBACK,
    FLAG_NO_SNAPSHOT,
    FLAG_NO_SOCKET,
    FLAG_PENDING,
    FLAG_PLUGIN,
    FLAG_RANGE_EVENTS,
    FLAG_REFUSING,
    FLAG_RESET,
    FLAG_RETRY,
    FLAG_SALVAGE,
    FLAG_SINCE,
    FLAG_SKIP_BAD,
    FLAG_SOURCE,
    FLAG_SPARK,
    FLAG_SPARK_DIR,
    FLAG_SPARK_TIMEOUT,
    FLAG_TAG,
    FLAG_TIME,
    FLAG_TIMEZONE,
    FLAG_TIME_FORMAT,
    FLAG_TO_POSITION,
    FLAG_TO_SEQ,
    FLAG_TYPE,
    FLAG_UNTIL,
    FLAG_VERSION,
    FLAG_YES,
    FLAG_COUNT
};

enum flag_takes {
    TAKES_NOTHING,
    TAKES_TEXT,
    TAKES_COUNT,    /* from 0 */
    TAKES_POSITIVE, /* from 1 */
    TAKES_TIME,
};

struct flag_shape {
    const char *name; /* without the dashes */
    enum flag_takes takes;
    const char *value_name; /* in the help */
};

extern const struct flag_shape flag_shapes[FLAG_COUNT];

#endif
