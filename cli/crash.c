/* Turns a crash into a message and an exit code. */
#include "cli/crash.h"

#include "base/text.h"
#include "base/url.h"
#include "cli/output.h"
#include "cli/passwords.h"
#include "cli/report.h"

#include <execinfo.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum {
    HANDLER_STACK_BYTES = 256 * 1024,
    MAX_FRAMES = 64,
    SHOWN_PATH_BYTES = 1024,
};

static const struct {
    int number;
    const char *name;
} faults[] = {
    {SIGSEGV, "SIGSEGV"}, {SIGBUS, "SIGBUS"}, {SIGABRT, "SIGABRT"},
    {SIGFPE, "SIGFPE"},   {SIGILL, "SIGILL"}, {SIGTRAP, "SIGTRAP"},
};

/* All that the handler needs is made ready beforehand. */
static struct {
    char store[SHOWN_PATH_BYTES];
    char plugin[SHOWN_PATH_BYTES];
    bool is_in_database; /* no damage there can crash this process */
    bool plugin_is_loading;
    uintptr_t plugin_start;
    uintptr_t plugin_end;
    crash_last_words_fn *last_words;
    void *context;
    /* Set by the handler. */
    const char *signal_name;
    bool is_plugins;
} crash;

static void keep_printable(char kept[SHOWN_PATH_BYTES], const char *path)
{
    struct buffer shown = rl_buffer(rl_system_allocator());
    struct buffer text = rl_buffer(rl_system_allocator());
    passwords_hide(&shown, path);
    rl_text_append_printable(&text, rl_buffer_slice(&shown));
    rl_buffer_free(&shown);
    rl_buffer_append_u8(&text, 0);
    snprintf(kept, SHOWN_PATH_BYTES, "%s", text.failed ? "" : (const char *)text.data);
    rl_buffer_free(&text);
}

/* A plug-in's callbacks never read the store, so one of its frames anywhere settles the blame. */
static void find_blame(void)
{
    crash.is_plugins = crash.plugin_is_loading;
    if (!crash.plugin_end)
        return;
    void *frames[MAX_FRAMES];
    int count = backtrace(frames, MAX_FRAMES);
    for (int i = 0; i < count; i++)
        if ((uintptr_t)frames[i] >= crash.plugin_start && (uintptr_t)frames[i] < crash.plugin_end)
            crash.is_plugins = true;
}

static bool is_damage(void)
{
    return !crash.is_plugins && !crash.is_in_database;
}

static void print_held_output(void)
{
    output_seize();
    output_flush();
    if (crash.last_words)
        crash.last_words(crash.context, is_damage());
    output_flush();
}

static void explain(void)
{
    char text[2 * SHOWN_PATH_BYTES];
    char *end = stpcpy(text, crash.is_plugins ? "relive: the plug-in '" : "relive: the store '");
    end = stpcpy(end, crash.is_plugins ? crash.plugin : crash.store);
    end = stpcpy(end, crash.is_plugins ? "' crashed ("
                      : is_damage()    ? "' is damaged: reading it crashed ("
                                       : "' is not to blame, but this command crashed (");
    end = stpcpy(end, crash.signal_name);
    end = stpcpy(end, crash.is_plugins
                          ? "). All that was acknowledged is stored. Mend or rebuild the plug-in\n"
                      : !is_damage()
                          ? "). All that was acknowledged is stored\n"
                          : "), as a broken LMDB page or a shortened file does. Keep a copy of "
                            "its folder, and restore a backup\n");
    ssize_t written = write(STDERR_FILENO, text, (size_t)(end - text));
    (void)written;
}

static void on_fault(int number, siginfo_t *info, void *machine)
{
    /* A step that faults in its turn enters this handler again, which goes on with the next. */
    static void (*const steps[])(void) = {find_blame, print_held_output, explain};
    static _Thread_local volatile size_t next_step;
    static atomic_flag taken = ATOMIC_FLAG_INIT;
    (void)machine;

    /* Someone who sends the signal wants a core dump, and it says nothing about the store. */
    if (info->si_code <= 0 && info->si_pid != getpid()) {
        signal(number, SIG_DFL);
        raise(number);
    }
    if (next_step == 0) {
        while (atomic_flag_test_and_set(&taken))
            pause();
        for (size_t i = 0; i < COUNT_OF(faults); i++)
            if (faults[i].number == number)
                crash.signal_name = faults[i].name;
    }
    while (next_step < COUNT_OF(steps))
        steps[next_step++]();
    _exit(is_damage() ? EXIT_DAMAGE : EXIT_REFUSED);
}

void crash_guard(const char *store)
{
    static char handler_stack[HANDLER_STACK_BYTES];
    keep_printable(crash.store, store);
    crash.is_in_database = rl_is_database_url(store);
    sigaltstack(&(stack_t){.ss_sp = handler_stack, .ss_size = sizeof handler_stack}, NULL);
    struct sigaction action = {
        .sa_sigaction = on_fault,
        .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER,
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigaction(faults[i].number, &action, NULL);
}

void crash_plugin_loading(const char *path)
{
    /* The first walk loads the unwinder, which a signal handler could not. */
    void *frame;
    backtrace(&frame, 1);
    keep_printable(crash.plugin, path);
    crash.plugin_is_loading = true;
}

static int find_plugin(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    uintptr_t symbol = *(const uintptr_t *)context;
    uintptr_t start = UINTPTR_MAX;
    uintptr_t end = 0;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type != PT_LOAD)
            continue;
        uintptr_t first = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
        uintptr_t after = first + object->dlpi_phdr[i].p_memsz;
        start = first < start ? first : start;
        end = after > end ? after : end;
    }
    if (symbol < start || symbol >= end)
        return 0;
    crash.plugin_start = start;
    crash.plugin_end = end;
    return 1;
}

void crash_plugin_loaded(const void *symbol)
{
    uintptr_t address = (uintptr_t)symbol;
    dl_iterate_phdr(find_plugin, &address);
    crash.plugin_is_loading = false;
}

void crash_set_last_words(crash_last_words_fn *last_words, void *context)
{
    crash.last_words = last_words;
    crash.context = context;
}
