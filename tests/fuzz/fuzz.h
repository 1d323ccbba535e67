/* A fuzz target, and what all targets share. A target aborts when a property fails. */
#ifndef RELIVE_TESTS_FUZZ_FUZZ_H
#define RELIVE_TESTS_FUZZ_FUZZ_H

#include "base/error.h"
#include "base/json.h"

struct fuzz_target {
    const char *name;
    /* Calls add_seed for each valid input to start from. */
    void (*seed)(void);
    /* True if the parser accepted the input. */
    bool (*run)(struct slice input);
    unsigned mutations;     /* in the short form */
    size_t memory_per_byte; /* that it may take for each byte of input, beyond a fixed allowance */
};

enum {
    INPUT_MAX_BYTES = 8192,
    PLAIN_RATIO = 1024,
    /* A zstd block of 4 bytes gives 128 KB, and a buffer grows by doubling. */
    COMPRESSED_RATIO = 64 * 1024,
};

extern const struct fuzz_target blocks_target, codec_target, control_target, exports_target,
    flows_target, from_json_target, index_target, rows_target, schemas_target, snapshots_target,
    times_target, to_json_target;

/* Ends the process, naming the targets, if there is none of this name. */
const struct fuzz_target *find_target(const char *name);
/* Runs it on a copy of exactly the input's size, and checks its use of memory. */
bool run_target(const struct fuzz_target *target, struct slice input);
/* Appends each of its seeds, sized. */
void gather_seeds(const struct fuzz_target *target, struct buffer *seeds);

void add_seed(struct slice input);
/* A byte that selects something, then the bytes. */
void add_selected_seed(size_t selector, struct slice bytes);
/* Text that is written with ' for ", in the scratch arena. */
struct slice quoted(const char *text);

/* What a run takes from this must be given back, and stay under the target's bound. */
extern const struct allocator metered;
/* From `metered`, and freed after each run. */
extern struct arena scratch;
/* The error of the last call that a target made. */
extern relive_error last_error;

/* A buffer that is freed after the run. */
struct buffer *scratch_buffer(void);
/* A file in memory with these bytes, for the caller to close. */
int file_holding(struct slice bytes);
void read_file(const char *path, struct buffer *to);
void write_file(const char *path, struct slice bytes);

_Noreturn void fail_property(const char *property, const char *file, int line);
#define require(property) ((property) ? (void)0 : fail_property(#property, __FILE__, __LINE__))
#define require_ok(call) require((call) == RELIVE_OK)

void require_same(struct slice expected, struct slice got);
/* Lines of UTF-8 with nothing in them that could steer a terminal. */
void require_printable(struct slice text);
/* One such line, which is valid JSON. Gives it parsed. */
const struct json *require_json(struct slice text);
/* True for RELIVE_OK. Anything else must be the refusal, and `last_error` must say why. */
bool is_accepted(relive_status status, relive_status refusal);

#endif
