/* relive run: runs a flow over rows of CSV or JSON, or checks or draws it. */
#include "base/error.h"
#include "cli/feeding.h"
#include "cli/log_files.h"
#include "cli/output.h"
#include "cli/report.h"
#include "cli/stop.h"

#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_SPARK_SECONDS = UINT32_MAX / 1000
};

/* It stops a little past the limit, which the parser then names. */
static bool read_text(const char *path, struct buffer *text)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    while (file && !feof(file) && !ferror(file) && !text->failed &&
           text->size <= FLOW_MAX_TEXT_BYTES) {
        char part[BUFSIZ];
        rl_buffer_append(text, part, fread(part, 1, sizeof part, file));
    }
    bool is_read = file && !ferror(file) && !text->failed;
    if (!is_read)
        report_failure(RELIVE_IO, "cannot read the flow " QUOTED ": %s", path, strerror(errno));
    if (file && file != stdin)
        (void)fclose(file);
    return is_read;
}

/* NULL after it has reported why. */
static struct flow_spec *load(const struct invocation *call, const char *path)
{
    struct buffer text = rl_buffer(rl_system_allocator());
    struct flow_spec *spec = NULL;
    if (read_text(path, &text)) {
        struct flow_report report = rl_flow_report(rl_system_allocator());
        relive_status status = rl_flow_parse(rl_buffer_slice(&text), call->types,
                                             rl_system_allocator(), &spec, &report);
        size_t errors = report.error_count;
        print_flow_report(path, &report);
        if (status == RELIVE_INVALID)
            report_failure(status, "the flow has %zu error%s; nothing was stored", errors,
                           errors == 1 ? "" : "s");
        else if (status != RELIVE_OK)
            report_failure(status, "there is no memory to read the flow");
    }
    rl_buffer_free(&text);
    return spec;
}

static void inspect(const struct invocation *call)
{
    /* No store is touched, so it may be left out. */
    struct flow_spec *spec = load(call, call->operands[0] ? call->operands[0] : call->store);
    if (spec && call->flags[FLAG_DOT].given) {
        struct buffer graph = rl_buffer(rl_system_allocator());
        rl_flow_spec_dot(spec, &graph);
        if (graph.failed)
            report_failure(RELIVE_NO_MEMORY, "there is no memory to draw the flow");
        else
            output_write(rl_buffer_slice(&graph));
        rl_buffer_free(&graph);
    }
    rl_flow_spec_free(spec);
}

static bool reads_from(const char *input, const struct stat *log)
{
    struct stat facts;
    return (strcmp(input, "-") == 0 ? fstat(STDIN_FILENO, &facts) : stat(input, &facts)) == 0 &&
           facts.st_dev == log->st_dev && facts.st_ino == log->st_ino;
}

/* Such a log would spoil the user's file, and the flow would read its own lines without end. */
static bool logs_to_its_input(const struct invocation *call, const struct flow_spec *spec)
{
    for (size_t i = 0; i < spec->node_count; i++) {
        const char *file = spec->nodes[i].type == NODE_LOG ? spec->nodes[i].file : NULL;
        struct stat log;
        if (!file || stat(file, &log) != 0 || !S_ISREG(log.st_mode))
            continue;
        bool is_input = !call->operands[1] && reads_from("-", &log);
        for (size_t j = 0; call->operands[j]; j++)
            is_input |= reads_from(call->operands[j], &log);
        if (is_input) {
            report_failure(RELIVE_INVALID,
                           "the log " QUOTED " is also an input of this run; give " QUOTED
                           " another file",
                           file, spec->nodes[i].name);
            return true;
        }
    }
    return false;
}

static void perform(const struct invocation *call, struct reading *reading)
{
    struct flow_spec *spec = load(call, call->operands[0]);
    if (!spec || logs_to_its_input(call, spec)) {
        rl_flow_spec_free(spec);
        return;
    }
    /* The progress line would mix with the lines of a log. */
    for (size_t i = 0; i < spec->node_count; i++)
        if (spec->nodes[i].type == NODE_LOG && !spec->nodes[i].file && output_is_terminal())
            reading->doing = NULL;
    const struct flag_value *given = call->flags;
    struct log_files files = {.store = call->store};
    struct flow_report report = rl_flow_report(rl_system_allocator());
    const struct flow_options options = {
        .spec = spec,
        .system = {RELIVE_OPTIONS_INIT, .store = call->store, .log = report_log,
                   .no_socket = given[FLAG_NO_SOCKET].given},
        .sink = log_files_sink(&files),
        .report = &report,
        .has_event_time = given[FLAG_TIME].given,
        .spark_master = given[FLAG_SPARK].text,
        .spark_folder = given[FLAG_SPARK_DIR].text,
        .spark_timeout_ms = (uint32_t)given[FLAG_SPARK_TIMEOUT].count * 1000,
        .no_fallback = given[FLAG_NO_FALLBACK].given,
        .is_interrupted = stop_is_requested,
    };
    feed_flow(call, &options, reading);
    log_files_close(&files);
    rl_flow_spec_free(spec);
}

static bool check_usage(const struct invocation *call)
{
    const char *field = call->flags[FLAG_FILENAME_FIELD].text;
    if (!call->operands[0])
        report_usage("run needs a STORE and a FLOW, the JSON file that lists the actors");
    else if (strcmp(call->operands[0], "-") == 0 && !call->operands[1])
        report_usage("standard input cannot hold both the flow and its rows; name a FILE");
    else if (field && !field[0])
        report_usage("--filename-field takes a name that is not empty");
    else if (call->flags[FLAG_SPARK_TIMEOUT].count > MAX_SPARK_SECONDS)
        report_usage("--spark-timeout takes at most %d seconds", MAX_SPARK_SECONDS);
    else
        return true;
    return false;
}

/* Each chunk frees megabytes that the next one needs again. Given back to the kernel in between,
 * they cost a tenth of a run in page faults. */
static void keep_freed_memory(void)
{
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
#endif
}

static void run(const struct invocation *call)
{
    if (call->flags[FLAG_CHECK].given || call->flags[FLAG_DOT].given) {
        inspect(call);
        return;
    }
    if (!check_usage(call))
        return;
    keep_freed_memory();
    char dash[] = "-";
    char *const standard_input[] = {dash, NULL};
    struct reading reading;
    if (reading_open(&reading, call, call->operands[1] ? call->operands + 1 : standard_input,
                     "Running"))
        perform(call, &reading);
    reading_close(&reading);
}

static const struct verb_flag flags[] = {
    {.flag = FLAG_TIME, .help = "the field with the event's time (else the clock)"},
    {.flag = FLAG_TIME_FORMAT,
     .help = "such as %d/%m/%Y; or s, ms, us or ns since 1970",
     .needs = FLAG_TIME},
    {.flag = FLAG_TIMEZONE, .help = "of times without an offset (UTC)"},
    {.flag = FLAG_FILENAME_FIELD, .help = "add each file's name to its rows, as this field"},
    {.flag = FLAG_SOURCE, .help = "know the input by this name, not the file's"},
    {.flag = FLAG_SKIP_BAD, .help = "list bad rows and go on"},
    {.flag = FLAG_PLUGIN, .help = "the shared object that holds your own types"},
    {.flag = FLAG_SPARK, .help = "for spark-batch, such as local[2]"},
    {.flag = FLAG_SPARK_DIR, .help = "a folder that the cluster shares"},
    {.flag = FLAG_SPARK_TIMEOUT, .help = "end a job that takes longer (600)"},
    {.flag = FLAG_NO_FALLBACK, .help = "fail if Spark is missing or fails"},
    {.flag = FLAG_NO_SOCKET, .help = "serve no control socket"},
    {.flag = FLAG_CHECK, .help = "only validate the flow; STORE may be left out"},
    {.flag = FLAG_DOT, .help = "only print its graph, for Graphviz"},
    {0},
};

const struct verb run_verb = {
    .name = "run",
    .operands = "FLOW [FILE...]",
    .max_operands = SIZE_MAX,
    .summary = "Run a JSON flow over rows of CSV or JSON",
    .details = "Rows of each FILE in turn, or of standard input, go through the flow's actors.\n"
               "It prints what `log` actors write; `relive state` shows the others. The store\n"
               "remembers how much of each file it has, so after a crash it goes on where it\n"
               "stopped, and running again adds only what is new.",
    .example = "relive run road.db road.json speed_*.csv --time timestamp --filename-field sensor",
    .flags = flags,
    .run = run,
};
