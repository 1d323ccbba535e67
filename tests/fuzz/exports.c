/* The target for exports.
 *
 * The input is an export with two changes, so that mutations reach the records. Bytes between two
 * RAW marks stand for their base64. And each line but the first gets its check, unless it starts
 * with '!'. */
#include "base/hash.h"
#include "base/text.h"
#include "recovery/copy/copy.h"
#include "recovery/copy/portable.h"
#include "tests/fuzz/sample.h"

#include <inttypes.h>
#include <unistd.h>

#define RAW "`~"

/* The bytes before the next mark, which is passed; all that is left if there is none. */
static struct slice read_until(struct reader *reader, const char *mark)
{
    const uint8_t *end = reader->left ? memmem(reader->at, reader->left, mark, strlen(mark)) : NULL;
    struct slice bytes = rl_read_bytes(reader, end ? (size_t)(end - reader->at) : reader->left);
    rl_read_bytes(reader, end ? strlen(mark) : 0);
    return bytes;
}

static relive_status keep_line(void *export, struct slice line)
{
    rl_buffer_append(export, line.data, line.size);
    return RELIVE_OK;
}

static struct slice export_of(relive_journal *journal)
{
    struct buffer *export = scratch_buffer();
    require_ok(rl_export(journal, sample_folder(), keep_line, export, &last_error));
    return rl_buffer_slice(export);
}

static void append_stored(struct buffer *seed, const struct json *stored)
{
    for (const struct json *member = stored->first; member; member = member->next) {
        rl_buffer_append_text(seed, member == stored->first ? "{" : ",");
        rl_json_write_string(seed, member->key);
        rl_buffer_append_text(seed, ":");
        if (member->kind == JSON_STRING) {
            rl_buffer_append_text(seed, "\"" RAW);
            require(rl_base64_decode(seed, member->text));
            rl_buffer_append_text(seed, RAW "\"");
        } else {
            rl_json_write(seed, member);
        }
    }
    rl_buffer_append_text(seed, "}\n");
}

static void seed_exports(void)
{
    relive_journal *journal;
    const char *store = sample_store();
    require_ok(rl_journal_open_on(fresh_host(), store, RELIVE_READ, NULL, &journal, &last_error));
    struct reader lines = rl_reader(export_of(journal));
    relive_journal_close(journal, NULL);
    struct buffer *seed = scratch_buffer();
    keep_line(seed, read_until(&lines, "\n"));
    rl_buffer_append_text(seed, "\n");
    while (lines.left)
        append_stored(seed, rl_json_member(require_json(read_until(&lines, "\n")), "stored"));
    add_seed(rl_buffer_slice(seed));
}

static struct slice seal(struct slice input)
{
    struct buffer *text = scratch_buffer(), *sealed = scratch_buffer();
    for (struct reader rest = rl_reader(input); rest.left;) {
        keep_line(text, read_until(&rest, RAW));
        rl_base64_encode(text, read_until(&rest, RAW));
    }
    struct reader lines = rl_reader(rl_buffer_slice(text));
    keep_line(sealed, read_until(&lines, "\n"));
    /* The first check is seeded with the budget, and the sample has none. */
    for (uint64_t check = 0; lines.left;) {
        struct slice line = read_until(&lines, "\n");
        rl_buffer_append_text(sealed, "\n");
        keep_line(sealed, line);
        check = rl_hash(line, check);
        if (line.size && line.data[0] != '!')
            rl_buffer_printf(sealed, EXPORT_CHECK, check);
    }
    return rl_buffer_slice(sealed);
}

static bool restore(struct copy *copy, struct slice export)
{
    int file = file_holding(export);
    relive_status status = rl_copy_export(copy, file, "export", &last_error);
    close(file);
    bool is_refusal =
        status == RELIVE_INVALID || status == RELIVE_NOT_A_STORE || status == RELIVE_NEWER_FORMAT;
    return is_accepted(status, is_refusal ? status : RELIVE_DAMAGED);
}

/* What restores and verifies is exported as valid JSON, which restores to the same events. */
static bool run_exports(struct slice input)
{
    struct copy first = {.host = fresh_host(), .location = sample_folder(), .is_scratch = true};
    struct copy second = first, rewound = first;
    struct inspection found = {0};
    if (restore(&first, seal(input))) {
        found = inspect(first.journal);
        /* `restore --position` rewinds before it verifies. */
        rl_copy_rewound(&rewound, first.journal, 12, NULL);
    }
    if (found.is_verified) {
        struct slice export = export_of(first.journal);
        for (struct reader lines = rl_reader(export); lines.left;)
            require_json(read_until(&lines, "\n"));
        require(restore(&second, export));
        require(inspect(second.journal).events == found.events);
    }
    rl_load_free(rewound.load);
    rl_load_free(second.load);
    rl_load_free(first.load);
    return found.is_verified;
}

const struct fuzz_target exports_target = {"exports", seed_exports, run_exports, 150,
                                           COMPRESSED_RATIO};
