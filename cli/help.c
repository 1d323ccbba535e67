/* The --help pages. */
#include "cli/help.h"

#include "cli/output.h"

enum {
    FLAG_COLUMN_WIDTH = 18
};

static const struct verb_flag common_flags[] = {
    {.flag = FLAG_JSON, .help = "print one JSON object a line"},
    {.flag = FLAG_HELP, .help = "print this page"},
    {0},
};

static void write_overview(struct buffer *page)
{
    rl_buffer_append_text(page, "Relive runs durable actors, and looks after their journal.\n\n"
                                "Usage: relive VERB STORE [ARGUMENTS] [FLAGS]\n"
                                "       relive new NAME\n\nVerbs:\n");
    for (const struct verb *const *verb = all_verbs; *verb; verb++)
        rl_buffer_printf(page, "  %-12s %s\n", (*verb)->name, (*verb)->summary);
    rl_buffer_append_text(
        page, "\nSTORE is a folder, or a URL such as postgresql://me@host/bank.\n"
              "Flags may come anywhere; --json prints one object a line.\n"
              "'relive VERB --help' explains a verb, and 'relive --version' prints the version.\n\n"
              "Exit codes: 0 done, 1 refused or failed, 2 wrong usage, 3 damage was met,\n"
              "4 another process owns the store.\n\n"
              "Example:\n  relive events bank.db account/25 --last 5");
}

static void write_flags(struct buffer *page, const struct verb_flag *flags)
{
    for (; flags->flag; flags++) {
        const struct flag_shape *shape = &flag_shapes[flags->flag];
        int width = FLAG_COLUMN_WIDTH - (int)strlen(shape->name) - (int)strlen("-- ");
        rl_buffer_printf(page, "  --%s %-*s %s\n", shape->name, width, shape->value_name,
                         flags->help);
    }
}

static void write_verb(struct buffer *page, const struct verb *verb)
{
    rl_buffer_printf(page, "Usage: relive %s %s", verb->name,
                     verb->source ? verb->source : "STORE");
    for (const struct verb_flag *rule = verb->flags; rule->flag; rule++)
        if (rule->required)
            rl_buffer_printf(page, " --%s %s", flag_shapes[rule->flag].name,
                             flag_shapes[rule->flag].value_name);
    if (verb->operands)
        rl_buffer_printf(page, " %s", verb->operands);
    rl_buffer_printf(page, " [FLAGS]\n\n%s.\n\n%s\n\nFlags:\n", verb->summary, verb->details);
    write_flags(page, verb->flags);
    write_flags(page, common_flags);
    rl_buffer_printf(page, "\nExample:\n  %s", verb->example);
}

void help_print(const struct verb *verb)
{
    struct buffer page = rl_buffer(rl_system_allocator());
    if (verb)
        write_verb(&page, verb);
    else
        write_overview(&page);
    output_line(&page);
    rl_buffer_free(&page);
}
