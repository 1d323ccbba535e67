/* Scraping a system once a second. */
#include "scraper.h"

#include "program.h"

#include <string.h>

struct scraper scraper_for(const char *setting)
{
    if (!setting)
        return (struct scraper){.mode = NOT_SCRAPED};
    if (strcmp(setting, "scraped") == 0)
        return (struct scraper){.mode = SCRAPED};
    if (strcmp(setting, "unmetered") == 0)
        return (struct scraper){.mode = UNMETERED};
    die("there is no setting '%s'", setting);
}

void scraper_poll(struct scraper *scraper, relive_system *system)
{
    if (scraper->mode == NOT_SCRAPED || now_seconds() < scraper->due_seconds)
        return;
    scraper->due_seconds = now_seconds() + 1;
    relive_error error;
    relive_metrics *metrics;
    const char *text;
    if (relive_metrics_read(system, &metrics, &error) != RELIVE_OK ||
        (scraper->mode == SCRAPED &&
         relive_metrics_text(metrics, &text, NULL, &error) != RELIVE_OK))
        die("%s", error.message);
    bool is_metered = metrics->dispatchers[0]->handled != 0;
    if (is_metered != (scraper->mode == SCRAPED))
        die("the library was built %s metrics", is_metered ? "with" : "without");
    if (scraper->mode == UNMETERED)
        scraper->mode = NOT_SCRAPED;
    relive_metrics_free(metrics);
}
