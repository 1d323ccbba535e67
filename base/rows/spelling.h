/* The parts of a date and time that someone wrote, before they are judged. */
#ifndef RELIVE_BASE_ROWS_SPELLING_H
#define RELIVE_BASE_ROWS_SPELLING_H

#include "base/bytes.h"
#include "base/calendar.h"

enum doubt {
    DOUBT_NONE,
    DOUBT_ORDER, /* day and month were taken in that order, but may be the other way round */
    DOUBT_YEAR,  /* any of three short numbers could be the year */
    DOUBT_ZONE   /* it is named by letters, which several zones share */
};

struct spelling {
    struct date date;
    int hour, minute, second;
    int32_t nanos;
    bool has_offset;
    int64_t offset; /* in seconds, east */
    enum doubt doubt;
};

/* False if the text has no shape that is known. The numbers' ranges are not checked. */
bool rl_spelling_read(struct slice text, struct spelling *spelling);

#endif
