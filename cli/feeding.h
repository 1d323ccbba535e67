/* Feeds a flow the rows of files and pipes. */
#ifndef RELIVE_CLI_FEEDING_H
#define RELIVE_CLI_FEEDING_H

#include "cli/reading.h"
#include "runtime/flows/flow.h"

/* Opens the flow, feeds it all the input, and closes it. Reports what goes wrong. */
void feed_flow(const struct invocation *call, const struct flow_options *options,
               struct reading *reading);

/* Prints the errors and warnings of the flow in this file, and empties the report. */
void print_flow_report(const char *path, struct flow_report *report);

#endif
