/* What the harness's files share: failing, seeded numbers, short texts and whole files. */
#ifndef RELIVE_TESTS_POWER_COMMON_H
#define RELIVE_TESTS_POWER_COMMON_H

#include "base/array.h"

#include <inttypes.h>
#include <relive/status.h>

/* Prints why, and ends the process. Each run has one of its own, whose parent reports. */
_Noreturn void give_up(const char *format, ...) RELIVE_PRINTF(1, 2);

#define require(condition, ...) ((condition) ? (void)0 : give_up(__VA_ARGS__))
/* With the relive_error called `error` that is in scope. */
#define require_ok(call) require((call) == RELIVE_OK, "%s: %s", #call, error.message)

/* The next of a seeded sequence. */
uint64_t draw(uint64_t *seed);
/* A seed of its own for each pair. */
uint64_t derive(uint64_t seed, uint64_t number);

struct phrase {
    char text[1024];
};

struct phrase phrase(const char *format, ...) RELIVE_PRINTF(1, 2);

struct buffer new_buffer(void);
void append(struct buffer *buffer, const void *bytes, size_t size);
/* What is added is zeros. */
void resize(struct buffer *buffer, size_t size);

bool exists(const char *path);
/* A NUL follows the contents. */
struct buffer read_file(const char *path);
/* Leaves holes for zeros, of which a ring is mostly made. */
void write_file(const char *path, struct slice bytes);
void make_folder(const char *path);
void remove_tree(const char *path);
/* The names in a folder as `struct phrase`, sorted, without sockets. */
struct buffer list_folder(const char *path);
bool is_folder(const char *path);

#endif
