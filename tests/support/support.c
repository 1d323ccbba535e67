/* What every unit test needs. */
#include "tests/support/support.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>

void check_status(relive_status status, relive_status expected, const relive_error *error,
                  const char *file, int line)
{
    if (status == expected)
        return;
    print_error("expected %s, got %s: %s\n", relive_status_name(expected),
                relive_status_name(status), error && status != RELIVE_OK ? error->message : "");
    _fail(file, line);
}

void check_contains(const char *text, const char *part, const char *file, int line)
{
    if (text && strstr(text, part))
        return;
    print_error("expected \"%s\" in \"%s\"\n", part, text ? text : "(null)");
    _fail(file, line);
}

void scratch_create(struct scratch *scratch)
{
    const char *parent = getenv("TMPDIR");
    snprintf(scratch->folder, sizeof scratch->folder, "%s/relive-test-XXXXXX",
             parent ? parent : "/tmp");
    assert_non_null(mkdtemp(scratch->folder));
    snprintf(scratch->store, sizeof scratch->store, "%s/store", scratch->folder);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

void scratch_remove(const struct scratch *scratch)
{
    assert_int_equal(nftw(scratch->folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS), 0);
}

uint64_t random_below(uint64_t *seed, uint64_t bound)
{
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return ((*seed ^ (*seed >> 32)) * UINT64_C(0x9e3779b97f4a7c15) >> 11) % bound;
}

static bool is_due_to_fail(struct faulty_allocator *faulty)
{
    return atomic_load(&faulty->countdown) > 0 && atomic_fetch_sub(&faulty->countdown, 1) == 1;
}

static void *faulty_reallocate(void *context, void *memory, size_t size)
{
    struct faulty_allocator *faulty = context;
    if (is_due_to_fail(faulty))
        return NULL;
    if (!memory)
        atomic_fetch_add(&faulty->live, 1);
    return realloc(memory, size ? size : 1);
}

static void *faulty_allocate(void *context, size_t size)
{
    return faulty_reallocate(context, NULL, size);
}

static void faulty_release(void *context, void *memory)
{
    struct faulty_allocator *faulty = context;
    if (memory)
        atomic_fetch_sub(&faulty->live, 1);
    free(memory);
}

void faulty_allocator_init(struct faulty_allocator *faulty)
{
    *faulty = (struct faulty_allocator){
        .allocator = {faulty_allocate, faulty_reallocate, faulty_release, faulty}};
}
