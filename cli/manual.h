/* The man page and the completion for bash, both made from the tables of verbs and flags. */
#ifndef RELIVE_CLI_MANUAL_H
#define RELIVE_CLI_MANUAL_H

void manual_print_page(void);
void manual_print_completion(void);

#endif
