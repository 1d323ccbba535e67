/* The starter project: the files of examples/starter, under another protobuf package. */
#ifndef RELIVE_CLI_STARTER_H
#define RELIVE_CLI_STARTER_H

#include "base/buffer.h"

enum {
    STARTER_MAX_NAME_BYTES = 64,
    STARTER_PACKAGE_BYTES = 2 * STARTER_MAX_NAME_BYTES,
};

struct starter_file {
    const char *name; /* NULL ends the list */
    const unsigned char *text;
};

/* The build makes it, with cli/embed_starter.py. */
extern const struct starter_file starter_files[];

/* "my-shop" and "MyShop" give "my_shop". Returns NULL, or the rule that the name breaks. */
const char *starter_package(struct slice name, char package[STARTER_PACKAGE_BYTES]);

/* Appends the file as it reads in that package. */
void starter_write(struct buffer *to, const struct starter_file *file, const char *package);

#endif
