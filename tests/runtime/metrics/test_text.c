/* Prometheus text, and reading while the system runs or memory runs out. */
#include "tests/runtime/metrics/metered.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

static const char *text_of(relive_metrics *metrics)
{
    relive_error error;
    const char *text;
    size_t size;
    assert_ok(relive_metrics_text(metrics, &text, &size, &error));
    assert_int_equal(size, strlen(text));
    return text;
}

static void times_are_exact_seconds_in_cumulative_buckets(void **state)
{
    struct rig *rig = *state;
    tally_open(rig); /* the first open has a commit of its own, for the kinds */
    relive_ref worker = spawn_worker(rig, (relive_props){.stage = "sign"});
    give_work(rig, worker, 1 << 20, 2);
    give_work(rig, worker, (1 << 20) + 1, 1);
    give_work(rig, worker, 100000 * MS, 1);
    tally_send(rig, "add 1", NULL);
    tally_take(rig, RELIVE_OK);
    relive_metrics *metrics = read_metrics(rig);
#define SIGN(suffix) "relive_stage_service_seconds_" suffix "{stage=\"sign\",dispatcher=\"default\""
    static const char *const lines[] = {
        "\n# TYPE relive_stage_service_seconds histogram\n",
        SIGN("bucket") ",le=\"0.000001024\"} 0\n",
        SIGN("bucket") ",le=\"0.001048576\"} 2\n",
        SIGN("bucket") ",le=\"0.002097152\"} 3\n",
        SIGN("bucket") ",le=\"68.719476736\"} 3\n",
        SIGN("bucket") ",le=\"+Inf\"} 4\n",
        SIGN("sum") "} 100.003145729\n",
        SIGN("count") "} 4\n",
        "\nrelive_kind_handled_total{kind=\"tally\",dispatcher=\"default\"} 1\n",
        "\nrelive_dispatcher_handled_total{dispatcher=\"default\"} 5\n",
        "\nrelive_system_sent_total 5\n",
        "\n# TYPE relive_store_commits_total counter\nrelive_store_commits_total 1\n",
        "\nrelive_store_batch_turns_bucket{le=\"1\"} 1\n",
        "\nrelive_store_batch_turns_sum 1\n",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assert_contains(text_of(metrics), lines[i]);
    assert_null(strstr(text_of(metrics), "tally/1"));
    relive_metrics_free(metrics);
}

/* Each is a stage on each of them as a dispatcher. */
static const char *const odd_names[] = {
    "say \"when\"", "back\\slash\\", "two\nlines", "two\\nlines", "účet 口座 حساب 🧾",
    "a\",le=\"1",   "} 1\n# HELP",   "\t\r%s%n",
};

static relive_metrics *read_odd_system(struct rig *rig)
{
    relive_dispatcher dispatchers[COUNT_OF(odd_names)];
    const relive_dispatcher *list[COUNT_OF(odd_names) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(odd_names); i++) {
        dispatchers[i] = (relive_dispatcher){RELIVE_DISPATCHER_INIT, .name = odd_names[i]};
        list[i] = &dispatchers[i];
    }
    rig->options.dispatchers = list;
    tally_init();
    tally.kind.name = odd_names[0];
    tally.kind.dispatcher = odd_names[4];
    tally_open(rig);
    rig->options.dispatchers = NULL;
    for (size_t i = 0; i < COUNT_OF(odd_names); i++) {
        for (size_t j = 0; j < COUNT_OF(odd_names); j++) {
            const relive_props props = {.stage = odd_names[i], .dispatcher = odd_names[j]};
            give_work(rig, spawn_worker(rig, props), MS * (j + 1), i);
        }
    }
    rig_settle(rig);
    return read_metrics(rig);
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void odd_names_are_escaped_and_no_series_comes_twice(void **state)
{
    relive_metrics *metrics = read_odd_system(*state);
    char *text = strdup(text_of(metrics));
    relive_metrics_free(metrics);
    assert_non_null(text);
    assert_contains(text, "_handled_total{stage=\"two\\nlines\",dispatcher=\"two\\\\nlines\"} 2\n");
    assert_contains(text,
                    "{kind=\"say \\\"when\\\"\",dispatcher=\"účet 口座 حساب 🧾\"} 0\n");

    static char *series[8000];
    size_t count = 0;
    char *rest = text;
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        if (*line == '#')
            continue;
        assert_memory_equal(line, "relive_", 7);
        assert_true(count < COUNT_OF(series));
        *strrchr(line, ' ') = '\0';
        series[count++] = line;
    }
    assert_null(rest);
    qsort(series, count, sizeof *series, compare_texts);
    for (size_t i = 1; i < count; i++)
        assert_string_not_equal(series[i - 1], series[i]);
    free(text);
}

enum {
    NO_SUCH_COMMAND = 127
};

static int check_with_promtool(const char *command, const char *text)
{
    signal(SIGPIPE, SIG_IGN);
    FILE *tool = popen(command, "w");
    assert_non_null(tool);
    fputs(text, tool);
    int status = pclose(tool);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void promtool_accepts_the_text_with_odd_names(void **state)
{
    int verdict = check_with_promtool("promtool check metrics >/dev/null 2>&1", "a{b=\"\"\"} 1\n");
    if (verdict == NO_SUCH_COMMAND) {
        print_message("# skipped: promtool, of Debian's prometheus, is not on the path\n");
        skip();
    }
    assert_int_not_equal(verdict, 0);
    relive_metrics *metrics = read_odd_system(*state);
    verdict = check_with_promtool("promtool check metrics >&2", text_of(metrics));
    relive_metrics_free(metrics);
    assert_int_equal(verdict, 0);
}

static void without_memory_there_is_an_error_and_never_half_a_text(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    relive_metrics *whole = read_metrics(rig);
    bool has_failed = true;
    for (long allocation = 1; has_failed; allocation++) {
        relive_metrics *metrics;
        const char *text;
        atomic_store(&rig->memory.countdown, allocation);
        relive_status status = relive_metrics_read(rig->system, &metrics, &error);
        if (status == RELIVE_OK)
            status = relive_metrics_text(metrics, &text, NULL, &error);
        has_failed = atomic_exchange(&rig->memory.countdown, 0) <= 0;
        assert_status(status, has_failed ? RELIVE_NO_MEMORY : RELIVE_OK, &error);
        if (metrics)
            assert_string_equal(text_of(metrics), text_of(whole));
        relive_metrics_free(metrics);
    }
    assert_status(relive_metrics_text(whole, NULL, NULL, &error), RELIVE_MISUSE, &error);
    relive_metrics_free(whole);
    assert_status(relive_metrics_read(NULL, &whole, &error), RELIVE_MISUSE, &error);
    assert_null(whole);
}

static void readings_of_a_running_system_only_grow(void **state)
{
    (void)state;
    relive_error error;
    struct scratch scratch;
    scratch_create(&scratch);
    tally_init();
    relive_system *system;
    const relive_options options = {RELIVE_OPTIONS_INIT, .store = scratch.store,
                                    .kinds = tally.kinds};
    assert_ok(relive_open(&options, &system, &error));
    relive_raw add = relive_bytes("words", "add 1", 5);
    uint64_t handled = 0, turns = 0;
    for (uint64_t sent = 1; sent <= 200; sent++) {
        assert_ok(relive_tell(system, relive_to_name("tally/1"), &add.base, NULL, &error));
        if (sent == 200)
            assert_ok(relive_shutdown(system, 60000, &error));
        relive_metrics *metrics;
        assert_ok(relive_metrics_read(system, &metrics, &error));
        assert_in_range(metrics->kinds[0]->handled, handled, sent);
        assert_in_range(metrics->kinds[0]->queue_depth, 0, sent - handled);
        assert_in_range(metrics->store->batch_turns->sum, turns, sent + 1);
        handled = metrics->kinds[0]->handled;
        turns = metrics->store->batch_turns->sum;
        assert_true(metrics->store->file_bytes > 0);
        relive_metrics_free(metrics);
    }
    assert_int_equal(handled, 200);
    assert_int_equal(turns, 201); /* with the one that records the kinds */
    assert_ok(relive_close(system, &error));
    scratch_remove(&scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TALLY_TEST(times_are_exact_seconds_in_cumulative_buckets),
        RIG_TEST(odd_names_are_escaped_and_no_series_comes_twice),
        RIG_TEST(promtool_accepts_the_text_with_odd_names),
        TALLY_TEST(without_memory_there_is_an_error_and_never_half_a_text),
        cmocka_unit_test(readings_of_a_running_system_only_grow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
