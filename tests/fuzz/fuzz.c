/* Running one input: the list of targets, the meter on memory, and the shared properties. */
#include "tests/fuzz/fuzz.h"

#include "base/text.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MEMORY_ALLOWANCE_BYTES = 16 << 20,
    MOST_BUFFERS = 64,
    ANY_NESTING = 1000,
};

static const struct fuzz_target *const targets[] = {
    &blocks_target,  &codec_target,     &control_target, &exports_target,
    &flows_target,   &from_json_target, &index_target,   &rows_target,
    &schemas_target, &snapshots_target, &times_target,   &to_json_target};

static atomic_size_t live_bytes;
static size_t allowed_bytes = MEMORY_ALLOWANCE_BYTES;
static struct buffer buffers[MOST_BUFFERS];
static size_t buffer_count;
static struct buffer *gathered;

static void *reallocate(void *context, void *memory, size_t size)
{
    (void)context;
    live_bytes -= malloc_usable_size(memory);
    require(size <= allowed_bytes && live_bytes + size <= allowed_bytes);
    memory = realloc(memory, size ? size : 1);
    require(memory);
    live_bytes += malloc_usable_size(memory);
    return memory;
}

static void *allocate(void *context, size_t size)
{
    return reallocate(context, NULL, size);
}

static void release(void *context, void *memory)
{
    (void)context;
    live_bytes -= malloc_usable_size(memory);
    free(memory);
}

const struct allocator metered = {allocate, reallocate, release, NULL};
struct arena scratch = {.allocator = &metered};
relive_error last_error;

struct buffer *scratch_buffer(void)
{
    require(buffer_count < MOST_BUFFERS);
    buffers[buffer_count] = rl_buffer(&metered);
    return &buffers[buffer_count++];
}

static void free_scratch(void)
{
    rl_arena_free(&scratch);
    while (buffer_count)
        rl_buffer_free(&buffers[--buffer_count]);
    require(live_bytes == 0);
}

const struct fuzz_target *find_target(const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(targets); i++)
        if (strcmp(targets[i]->name, name) == 0)
            return targets[i];
    fputs("name one of these targets:", stderr);
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        fprintf(stderr, " %s", targets[i]->name);
    fputs("\n", stderr);
    exit(2);
}

bool run_target(const struct fuzz_target *target, struct slice input)
{
    /* At the end of its allocation, so that a read past even an empty input is caught. */
    uint8_t *copy = malloc(input.size + 1);
    require(copy);
    rl_put_slice(copy + 1, input);
    allowed_bytes = MEMORY_ALLOWANCE_BYTES + input.size * target->memory_per_byte;
    last_error = (relive_error){0};
    bool accepted = target->run(rl_slice(copy + 1, input.size));
    free_scratch();
    free(copy);
    return accepted;
}

void gather_seeds(const struct fuzz_target *target, struct buffer *seeds)
{
    gathered = seeds;
    target->seed();
    gathered = NULL;
    free_scratch();
    require(seeds->size && !seeds->failed);
}

void add_seed(struct slice input)
{
    require(input.size <= INPUT_MAX_BYTES);
    rl_buffer_append_sized(gathered, input);
}

void add_selected_seed(size_t selector, struct slice bytes)
{
    uint8_t input[INPUT_MAX_BYTES] = {(uint8_t)selector};
    require(selector <= UINT8_MAX && bytes.size < sizeof input);
    rl_put_slice(input + 1, bytes);
    add_seed(rl_slice(input, 1 + bytes.size));
}

struct slice quoted(const char *text)
{
    char *copy = rl_arena_copy_text(&scratch, text, strlen(text));
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return rl_slice_of(copy);
}

int file_holding(struct slice bytes)
{
    int file = memfd_create("input", MFD_CLOEXEC);
    require(file >= 0);
    require(!bytes.size || pwrite(file, bytes.data, bytes.size, 0) == (ssize_t)bytes.size);
    return file;
}

void read_file(const char *path, struct buffer *to)
{
    FILE *file = fopen(path, "rb");
    require(file);
    char part[4096];
    for (size_t size; (size = fread(part, 1, sizeof part, file));)
        rl_buffer_append(to, part, size);
    require(fclose(file) == 0 && !to->failed);
}

void write_file(const char *path, struct slice bytes)
{
    FILE *file = fopen(path, "wb");
    require(file);
    require(!bytes.size || fwrite(bytes.data, bytes.size, 1, file) == 1);
    require(fclose(file) == 0);
}

static void show(const char *label, struct slice text)
{
    struct buffer line = rl_buffer(rl_system_allocator());
    rl_text_append_printable(&line, text);
    fprintf(stderr, "%s: %.*s\n", label, (int)line.size, line.size ? (const char *)line.data : "");
    rl_buffer_free(&line);
}

void fail_property(const char *property, const char *file, int line)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, property);
    show("the last error", rl_slice_of(last_error.message));
    abort();
}

void require_same(struct slice expected, struct slice got)
{
    if (rl_slice_equal(expected, got))
        return;
    show("expected", expected);
    show("     got", got);
    fail_property("the two are the same", __FILE__, __LINE__);
}

void require_printable(struct slice text)
{
    for (struct reader rest = rl_reader(text); rest.left;) {
        uint32_t code = 0;
        size_t size = rl_utf8_decode(rl_slice(rest.at, rest.left), &code);
        if (!size || (code != '\n' && rl_code_is_unsafe(code))) {
            show("the text", text);
            fail_property("it is safe to print", __FILE__, __LINE__);
        }
        rl_read_bytes(&rest, size);
    }
}

const struct json *require_json(struct slice text)
{
    const struct json *value = NULL;
    require_printable(text);
    require(text.size && !memchr(text.data, '\n', text.size));
    if (rl_json_parse(text, ANY_NESTING, &scratch, &value, &last_error) != RELIVE_OK) {
        show("the text", text);
        fail_property("it is JSON", __FILE__, __LINE__);
    }
    return value;
}

bool is_accepted(relive_status status, relive_status refusal)
{
    require(status == RELIVE_OK ||
            (status == refusal && last_error.status == status && last_error.message[0]));
    return status == RELIVE_OK;
}
