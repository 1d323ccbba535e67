/* Keeping the passwords that arguments hold out of diagnostics and out of the list of processes.
 *
 * It goes by what a word looks like, not by whether it parses or where it stands, since a mistyped
 * address holds a password as well as a good one. */
#ifndef RELIVE_CLI_PASSWORDS_H
#define RELIVE_CLI_PASSWORDS_H

#include "base/buffer.h"

/* Call it first. It points each argument that may hold a password at a copy, and overwrites the
 * password where other processes can read it. False if memory runs out. */
bool passwords_take(char **arguments);

/* Appends the text, with stars for what it repeats of those passwords, also where it cuts one
 * short. Safe from any thread. */
void passwords_hide(struct buffer *to, const char *text);

/* Whether the word is meant as a server's address, however it is mistyped: it has a scheme, or is
 * libpq's list of keywords. */
bool passwords_is_address(const char *word);
bool passwords_may_be_in(const char *word);

#endif
