/* From the command line to a checked invocation. */
#ifndef RELIVE_CLI_ARGUMENTS_H
#define RELIVE_CLI_ARGUMENTS_H

#include "cli/verb.h"

/* False after it has reported wrong usage. With --help or --version nothing else is checked, and
 * the verb may be NULL. It reorders `arguments`, and the invocation borrows them. */
bool arguments_parse(char **arguments, struct invocation *call);

#endif
