/* Opening and closing a kit and its systems, running them, and keeping its failures. */
#include "runtime/testkit/kit.h"

#include "base/options.h"
#include "runtime/core/family.h"
#include "runtime/system.h"

#include <relive/recovery.h>

enum {
    DEFAULT_MAX_STEPS = 1000000,
    DEFAULT_MAX_EFFECTS = 4096,
    DEFAULT_WORKERS = 2, /* not one for each processor, or a run would depend on the machine */
};

/* The monotonic clock has nanoseconds in 63 bits, and deadlines are reckoned from it. */
#define MAX_CLOCK_NS (INT64_MAX / 2)
#define MAX_WALL_US INT64_C(253402300799999999) /* the end of the year 9999 */

void rl_kit_note_message(relive_kit *kit, relive_status status)
{
    rl_buffer_append_u8(&kit->message, 0);
    if (kit->first_failure.status == RELIVE_OK)
        rl_error_set(&kit->first_failure, status, "%s", relive_kit_error(kit));
}

void rl_kit_note_error(relive_kit *kit, relive_status status)
{
    rl_buffer_clear(&kit->message);
    rl_buffer_append_text(&kit->message, kit->error.message);
    rl_kit_note_message(kit, status);
}

const char *relive_kit_error(const relive_kit *kit)
{
    if (!kit)
        return "the kit is NULL";
    if (kit->message.failed)
        return "out of memory";
    return kit->message.size ? (const char *)kit->message.data : "";
}

relive_system *relive_kit_system(const relive_kit *kit)
{
    return kit ? kit->system : NULL;
}

static relive_status check_caller(relive_kit *kit)
{
    if (!kit)
        return RELIVE_MISUSE;
    if (rl_in_step(&kit->manual.host))
        return rl_kit_fail(kit, RELIVE_MISUSE, "a kit cannot be used from a callback that it runs");
    return RELIVE_OK;
}

relive_status rl_kit_check(relive_kit *kit)
{
    relive_status status = check_caller(kit);
    if (status == RELIVE_OK && !kit->system)
        return rl_kit_fail(kit, RELIVE_CLOSED, "the kit's system could not be opened again");
    return status;
}

relive_status rl_kit_check_span(relive_kit *kit, uint64_t milliseconds)
{
    int64_t left_ns = kit->manual.now_ns < MAX_CLOCK_NS ? MAX_CLOCK_NS - kit->manual.now_ns : 0;
    if (milliseconds > (uint64_t)(left_ns / NANOSECONDS_PER_MS))
        return rl_kit_fail(kit, RELIVE_INVALID, "a kit's clock runs for at most 146 years");
    return RELIVE_OK;
}

static bool come_to_rest(relive_kit *kit)
{
    for (uint32_t steps = 0; rl_manual_host_step(&kit->manual); steps++)
        if (steps == kit->settings.max_steps)
            return false;
    return true;
}

relive_status rl_kit_settle(relive_kit *kit)
{
    relive_status status = rl_kit_check(kit);
    if (status == RELIVE_OK && !come_to_rest(kit))
        return rl_kit_fail(kit, RELIVE_TIMEOUT,
                           "the system is still busy after %u steps: its actors may be sending in "
                           "a circle; if not, raise `max_steps`",
                           kit->settings.max_steps);
    return status;
}

relive_status rl_kit_begin_action(relive_kit *kit)
{
    relive_status status = rl_kit_check(kit);
    if (status != RELIVE_OK)
        return status;
    for (struct probe *probe = kit->probes; probe; probe = probe->next)
        rl_buffer_clear(&probe->received);
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    status = relive_journal_describe(relive_system_journal(kit->system), &info, &kit->error);
    kit->mark = info.position;
    return rl_kit_note(kit, status);
}

relive_status rl_kit_find_kind(relive_kit *kit, const char *actor, const struct durable_kind **kind)
{
    relive_status status = rl_kit_settle(kit);
    if (status != RELIVE_OK)
        return status;
    const struct durables *durables = rl_durables(kit->system);
    const relive_kind *given = relive_kind_of(kit->kinds, actor);
    for (size_t i = 0; i < durables->kind_count; i++) {
        *kind = &durables->kinds[i];
        if ((*kind)->given == given)
            return RELIVE_OK;
    }
    return rl_kit_fail(kit, RELIVE_INVALID, QUOTED " is not kind/id, with one of the kit's kinds",
                       actor ? actor : "");
}

/* ---- Its systems ---- */

/* A process that was killed would not tell how its commits fail. */
static void pass_entry_on(void *context, const relive_log_entry *entry)
{
    const relive_kit *kit = context;
    if (kit->options.log && !kit->is_crashing)
        kit->options.log(kit->options.log_context, entry);
}

/* While no system is open. */
static relive_status take_options(relive_kit *kit, const relive_options *given)
{
    relive_options options;
    relive_status status =
        rl_options_read(&options, sizeof options, given, "relive_options", &kit->error);
    if (status != RELIVE_OK)
        return status;
    size_t count = rl_kind_count(options.kinds);
    const relive_kind **kinds =
        rl_allocate_zeroed(kit->allocator, count + kit->probe_kind_count + 1, sizeof(void *));
    if (!kinds)
        return rl_no_memory(&kit->error);
    for (size_t i = 0; i < count + kit->probe_kind_count; i++)
        kinds[i] = i < count ? options.kinds[i] : &kit->probe_kinds[i - count];
    rl_release(kit->allocator, kit->kinds);
    kit->kinds = kinds;
    kit->options = options;
    return RELIVE_OK;
}

static relive_status close_system(relive_kit *kit, relive_error *error)
{
    rl_kit_forget_answer(kit);
    relive_inbox_close(kit->inbox);
    kit->inbox = NULL;
    for (struct probe *probe = kit->probes; probe; probe = probe->next)
        probe->actor = (relive_ref){0};
    relive_status status = relive_close(kit->system, error);
    kit->system = NULL;
    return status;
}

static relive_status open_system(relive_kit *kit)
{
    relive_options options = kit->options;
    options.store = NULL;
    options.kinds = kit->kinds;
    options.log = pass_entry_on;
    options.log_context = kit;
    options.workers = options.workers ? options.workers : DEFAULT_WORKERS;
    /* A test ends effects in its own order, so none may wait for the room of others. */
    if (!options.perform && !options.max_effects)
        options.max_effects = DEFAULT_MAX_EFFECTS;
    struct backend *backend;
    relive_status status = rl_memory_open(kit->store, RELIVE_WRITE, &backend, &kit->error);
    if (status == RELIVE_OK)
        status = rl_system_open_on(&kit->manual.host, backend, &options, &kit->system, &kit->error);
    if (status == RELIVE_OK)
        status = relive_inbox_open(kit->system, &kit->inbox, &kit->error);
    if (status != RELIVE_OK)
        close_system(kit, NULL);
    return status;
}

/* Its memory has to be freed in the usual way, so it is shut down; but the store takes nothing more
 * from it, and every actor is told to stop before any can take another message. */
static void crash_system(relive_kit *kit)
{
    relive_system *system = kit->system;
    kit->is_crashing = system->skips_stop_hooks = true;
    rl_memory_store_crash(kit->store);
    struct courier courier = rl_courier(system);
    for (uint32_t index = 0; index < system->cells.used; index++)
        rl_family_stop(&courier, rl_cell_ref(rl_kit_cell(kit, index)));
    relive_shutdown(system, 0, NULL);
    close_system(kit, NULL);
    kit->is_crashing = false;
}

/* The fake clock stands still while there is work, so a busy system would drain for ever. */
static relive_status end_system(relive_kit *kit)
{
    if (!kit->system)
        return RELIVE_OK;
    relive_status status = rl_kit_settle(kit);
    if (status == RELIVE_OK)
        return rl_kit_note(kit, close_system(kit, &kit->error));
    crash_system(kit);
    return status;
}

static relive_status reopen(relive_kit *kit, bool crashes, uint64_t down_ms,
                            const relive_options *options)
{
    relive_status status = check_caller(kit);
    if (status == RELIVE_OK)
        status = rl_kit_check_span(kit, down_ms);
    if (status == RELIVE_OK && kit->system)
        status = rl_kit_begin_action(kit);
    if (status != RELIVE_OK)
        return status;
    if (crashes && kit->system)
        crash_system(kit);
    relive_status ended = end_system(kit);
    kit->manual.now_ns += (int64_t)down_ms * NANOSECONDS_PER_MS;
    status = options ? take_options(kit, options) : RELIVE_OK;
    if (status == RELIVE_OK)
        status = open_system(kit);
    status = status == RELIVE_OK ? rl_kit_settle(kit) : rl_kit_note(kit, status);
    return status == RELIVE_OK ? ended : status;
}

relive_status relive_kit_restart(relive_kit *kit, uint64_t down_ms)
{
    return reopen(kit, false, down_ms, NULL);
}

relive_status relive_kit_crash(relive_kit *kit, uint64_t down_ms)
{
    return reopen(kit, true, down_ms, NULL);
}

relive_status relive_kit_upgrade(relive_kit *kit, const relive_options *options)
{
    if (kit && !options)
        return rl_kit_fail(kit, RELIVE_MISUSE, "relive_kit_upgrade needs options");
    return reopen(kit, false, 0, options);
}

/* ---- The kit itself ---- */

static relive_status furnish(relive_kit *kit, const relive_kit_options *given)
{
    relive_kit_options *settings = &kit->settings;
    relive_status status = given ? rl_options_read(settings, sizeof *settings, given,
                                                   "relive_kit_options", &kit->error)
                                 : RELIVE_OK;
    if (status != RELIVE_OK)
        return status;
    if (settings->time < 0 || settings->time > MAX_WALL_US)
        return rl_fail(&kit->error, RELIVE_INVALID,
                       "relive_kit_options: `time` is not in the years 1970 to 9999");
    settings->max_steps = settings->max_steps ? settings->max_steps : DEFAULT_MAX_STEPS;
    rl_manual_host_init(&kit->manual, settings->seed);
    kit->manual.host.allocator = kit->allocator;
    kit->manual.wall_offset_us =
        (settings->time ? settings->time : kit->manual.wall_offset_us) - kit->manual.now_ns / 1000;

    while (settings->probe_kinds && settings->probe_kinds[kit->probe_kind_count])
        kit->probe_kind_count++;
    kit->probe_kinds =
        rl_allocate_zeroed(kit->allocator, kit->probe_kind_count + 1, sizeof(relive_kind));
    kit->store = rl_memory_store_create(&kit->manual.host);
    if (!kit->probe_kinds || !kit->store)
        return rl_no_memory(&kit->error);
    for (size_t i = 0; i < kit->probe_kind_count; i++)
        kit->probe_kinds[i] = rl_kit_probe_kind(settings->probe_kinds[i]);
    return RELIVE_OK;
}

static void free_kit(relive_kit *kit)
{
    for (struct probe *next; kit->probes; kit->probes = next) {
        next = kit->probes->next;
        rl_buffer_free(&kit->probes->received);
        rl_release(kit->allocator, kit->probes);
    }
    rl_memory_store_free(kit->store);
    rl_buffer_free(&kit->message);
    rl_release(kit->allocator, kit->kinds);
    rl_release(kit->allocator, kit->probe_kinds);
    rl_release(kit->allocator, kit);
}

relive_status relive_kit_open(const relive_options *options, const relive_kit_options *kit_options,
                              relive_kit **opened, relive_error *error)
{
    if (!opened)
        return rl_fail(error, RELIVE_MISUSE, "the place for the kit is NULL");
    *opened = NULL;
    const struct allocator *allocator = rl_system_allocator();
    relive_kit *kit = rl_allocate_zeroed(allocator, 1, sizeof *kit);
    if (!kit)
        return rl_no_memory(error);
    kit->allocator = allocator;
    kit->message = rl_buffer(allocator);
    relive_status status = furnish(kit, kit_options);
    if (status == RELIVE_OK)
        status = take_options(kit, options);
    if (status == RELIVE_OK)
        status = open_system(kit);
    if (status == RELIVE_OK) {
        *opened = kit;
        return RELIVE_OK;
    }
    rl_error_copy(error, &kit->error);
    free_kit(kit);
    return status;
}

relive_status relive_kit_close(relive_kit *kit, relive_error *error)
{
    if (!kit)
        return RELIVE_OK;
    if (check_caller(kit) != RELIVE_OK) {
        rl_error_copy(error, &kit->error);
        return RELIVE_MISUSE;
    }
    end_system(kit);
    relive_status status = kit->first_failure.status;
    if (status != RELIVE_OK)
        rl_error_copy(error, &kit->first_failure);
    free_kit(kit);
    return status;
}

relive_status relive_kit_jump(relive_kit *kit, int64_t milliseconds)
{
    relive_status status = rl_kit_begin_action(kit);
    if (status != RELIVE_OK)
        return status;
    int64_t now_ms = relive_kit_now(kit) / 1000;
    if (milliseconds < -now_ms || milliseconds > MAX_WALL_US / 1000 - now_ms)
        return rl_kit_fail(kit, RELIVE_INVALID, "the clock would leave the years 1970 to 9999");
    kit->manual.wall_offset_us += milliseconds * 1000;
    /* Or those that watch the wall clock would notice only when they next look by themselves. */
    rl_manual_host_wake_timed(&kit->manual);
    return rl_kit_settle(kit);
}
