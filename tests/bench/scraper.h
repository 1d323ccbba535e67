/* For the rows that measure what metrics cost: reading them as a monitoring system would. */
#ifndef BENCH_SCRAPER_H
#define BENCH_SCRAPER_H

#include <relive/relive.h>

struct scraper {
    enum {
        NOT_SCRAPED,
        SCRAPED,
        UNMETERED
    } mode;
    double due_seconds;
};

/* `setting` is NULL, "scraped", or "unmetered" for a library that was built without metrics. */
struct scraper scraper_for(const char *setting);
/* Call it between pieces of work. It scrapes once a second, on this thread, so the whole cost is
 * timed. It dies if the library is not the one that the setting names. */
void scraper_poll(struct scraper *scraper, relive_system *system);

#endif
