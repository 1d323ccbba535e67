/* `pipeline STORE` finds the pipeline's capacity, then offers it up to ten times as much.
 * `pipeline STORE REQUEST...` sends it those requests instead, such as "1 bakery 450". */
#include "load.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static relive_status pay(const struct pipeline *pipeline, const char *text, relive_error *error)
{
    relive_raw request = relive_bytes(PIPELINE_REQUEST, text, strlen(text));
    relive_answer *answer;
    relive_status status = relive_ask(pipeline->system, relive_to(pipeline->entrance),
                                      &request.base, NULL, &answer, error);
    const Pipeline__Signed *entry =
        relive_message_as(answer ? answer->reply : NULL, &pipeline__signed__descriptor);
    if (answer && entry)
        printf("%s: on disk as entry %" PRIu64 ", signed %016" PRIx64 "\n", text, answer->seq,
               entry->signature);
    else if (status == RELIVE_REJECTED)
        printf("%s: rejected: %s\n", text, error->message);
    relive_answer_free(answer);
    return status == RELIVE_REJECTED ? RELIVE_OK : status;
}

static relive_status pay_each(const char *store, char **requests, relive_error *error)
{
    struct pipeline pipeline;
    relive_status status = pipeline_open(&pipeline, store, true, error);
    for (; *requests && status == RELIVE_OK; requests++)
        status = pay(&pipeline, *requests, error);
    relive_close(pipeline.system, NULL);
    return status;
}

static relive_status show_overload(const char *store, relive_error *error)
{
    static const struct {
        int times;
        bool is_bounded;
    } rows[] = {{1, true}, {2, true}, {10, true}, {10, false}};
    struct load load = {.seconds = 1};
    struct outcome got;
    relive_status status = load_run(store, &load, &got, error);
    if (status != RELIVE_OK)
        return status;
    double capacity = got.done_per_second;
    printf("It can do %.0f payments a second, and aims at a wait of %d ms.\n"
           "load bounds offered    done refused dropped  stored  p99 ms retry ms grew KB\n",
           capacity, PIPELINE_TARGET_WAIT_MS);

    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        load.per_second = capacity * rows[i].times;
        load.is_bounded = rows[i].is_bounded;
        if ((status = load_run(store, &load, &got, error)) != RELIVE_OK)
            return status;
        printf("%3dx %-6s %7" PRIu64 " %7" PRIu64 " %7" PRIu64 " %7" PRIu64 " %7" PRIu64
               " %7u %8u %7" PRId64 "\n",
               rows[i].times, load.is_bounded ? "on" : "lifted", got.offered, got.done, got.refused,
               got.dropped, got.stored, got.p99_ms, got.retry_after_ms,
               (int64_t)got.late_kb - (int64_t)got.early_kb);
        fflush(stdout);
    }
    return RELIVE_OK;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argv[1][0] == '-') {
        fprintf(stderr, "usage: pipeline STORE ['NUMBER PAYEE CENTS'...]\n");
        return 2;
    }
    relive_error error;
    relive_status status =
        argc == 2 ? show_overload(argv[1], &error) : pay_each(argv[1], argv + 2, &error);
    if (status != RELIVE_OK)
        fprintf(stderr, "pipeline: %s\n", error.message);
    return status == RELIVE_OK ? 0 : 1;
}
