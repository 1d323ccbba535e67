/* Asking on the terminal. */
#include "cli/confirm.h"

#include "cli/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

bool confirm_is_possible(const char *what)
{
    if (isatty(STDIN_FILENO) && isatty(STDERR_FILENO))
        return true;
    report_usage("%s: add --yes to do it, or --dry-run to see which", what);
    return false;
}

bool confirm(const char *verb, uint64_t count, const char *noun)
{
    fprintf(stderr, "%s %" PRIu64 " %s%s? [y/N] ", verb, count, noun, count == 1 ? "" : "s");
    char answer[16];
    if (fgets(answer, sizeof answer, stdin) &&
        (strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0))
        return true;
    report_usage("nothing was changed");
    return false;
}
