/* The --help pages, made from the verbs' own tables. */
#ifndef RELIVE_CLI_HELP_H
#define RELIVE_CLI_HELP_H

#include "cli/verb.h"

/* With NULL, the list of verbs. */
void help_print(const struct verb *verb);

#endif
