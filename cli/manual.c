/* The man page and the completion for bash. */
#include "cli/manual.h"

#include "cli/output.h"
#include "cli/verb.h"

static const char page_start[] =
    ".ad l\n.nh\n"
    ".SH NAME\nrelive \\- run durable actors, and look after their journal\n"
    ".SH SYNOPSIS\n.B relive\n.I VERB STORE\n.RI [ ARGUMENTS ]\n.RI [ FLAGS ]\n"
    ".br\n.B relive new\n.I NAME\n"
    ".SH DESCRIPTION\n"
    "STORE is a folder, or a URL of libpq's that begins with postgresql://.\n"
    "A password in it is never printed, but is safer in ~/.pgpass.\n"
    "Flags may come anywhere, and two dashes end them.\n"
    "Results go to standard output, and all else to standard error.\n"
    "A time without an offset is UTC.\n"
    ".TP\n.B \\-\\-json\nprint one JSON object a line\n"
    ".TP\n.B \\-\\-help\nexplain a verb, or list them\n"
    ".TP\n.B \\-\\-version\nprint the version\n"
    ".TP\n.BR \\-\\-man \", \" \\-\\-completion\nprint this page, or the completion for bash\n"
    ".SH VERBS\n";

static const char page_end[] = ".SH EXIT STATUS\n"
                               ".TP\n.B 0\nDone.\n"
                               ".TP\n.B 1\nRefused or failed.\n"
                               ".TP\n.B 2\nWrong usage, or a deletion that was not confirmed.\n"
                               ".TP\n.B 3\nDamage was met.\nWhat is healthy is still printed.\n"
                               ".TP\n.B 4\nAnother process owns the store.";

/* As a line, or lines, in which roff finds no request and changes no character. */
static void write_roff(struct buffer *page, const char *text)
{
    for (const char *at = text; *at; at++) {
        if ((at == text || at[-1] == '\n') && *at == '.')
            rl_buffer_append_text(page, "\\&");
        const char *escape = *at == '\\'   ? "\\e"
                             : *at == '-'  ? "\\-"
                             : *at == '\'' ? "\\(aq"
                             : *at == '`'  ? "\\(ga"
                                           : NULL;
        rl_buffer_append(page, escape ? escape : at, escape ? strlen(escape) : 1);
    }
    rl_buffer_append_u8(page, '\n');
}

static void write_section(struct buffer *page, const struct verb *verb)
{
    rl_buffer_append_text(page, ".SS ");
    write_roff(page, verb->name);
    rl_buffer_append_text(page, ".B relive ");
    write_roff(page, verb->name);
    write_roff(page, verb->source ? verb->source : "STORE");
    if (verb->operands)
        write_roff(page, verb->operands);
    rl_buffer_append_text(page, ".PP\n");
    write_roff(page, verb->summary);
    rl_buffer_append_text(page, ".PP\n");
    write_roff(page, verb->details);
    for (const struct verb_flag *rule = verb->flags; rule->flag; rule++) {
        const struct flag_shape *shape = &flag_shapes[rule->flag];
        rl_buffer_printf(page, ".TP\n.B \\-\\-");
        write_roff(page, shape->name);
        if (shape->takes != TAKES_NOTHING && !page->failed) {
            page->size--; /* the value goes on the same line */
            rl_buffer_printf(page, " \\fI%s\\fR\n", shape->value_name);
        }
        write_roff(page, rule->help);
        rl_buffer_append_text(page, rule->required ? "(required)\n" : "");
    }
    rl_buffer_append_text(page, ".PP\nExample:\n.PP\n.EX\n");
    write_roff(page, verb->example);
    rl_buffer_append_text(page, ".EE\n");
}

void manual_print_page(void)
{
    struct buffer page = rl_buffer(rl_system_allocator());
    rl_buffer_printf(&page, ".TH RELIVE 1 \"\" \"Relive %s\"\n%s", relive_version(), page_start);
    for (const struct verb *const *verb = all_verbs; *verb; verb++)
        write_section(&page, *verb);
    rl_buffer_append_text(&page, page_end);
    output_line(&page);
    rl_buffer_free(&page);
}

/* Bash makes three words of --flag=value. Where nothing is offered, it completes file names. */
static const char completion_end[] =
    "    esac\n"
    "    COMPREPLY=()\n"
    "    if [[ $valued == *\" $previous \"* || $previous == = ]]; then\n"
    "        return\n"
    "    elif [[ $current == -* ]]; then\n"
    "        mapfile -t COMPREPLY < <(compgen -W \"$flags --help\" -- \"$current\")\n"
    "    elif [[ -z $verb ]]; then\n"
    "        mapfile -t COMPREPLY < <(compgen -W \"$verbs\" -- \"$current\")\n"
    "    fi\n"
    "}\n"
    "complete -o default -F _relive relive";

static const char completion_middle[] =
    "    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}\n"
    "    local verb='' flags=--version at\n"
    "    for ((at = 1; at < COMP_CWORD; at++)); do\n"
    "        if [[ $valued == *\" ${COMP_WORDS[at]} \"* ]]; then\n"
    "            [[ ${COMP_WORDS[++at]} == = ]] && ((++at))\n"
    "        elif [[ ${COMP_WORDS[at]} != -* && ${COMP_WORDS[at]} != help ]]; then\n"
    "            verb=${COMP_WORDS[at]}\n"
    "            break\n"
    "        fi\n"
    "    done\n"
    "    case $verb in\n";

void manual_print_completion(void)
{
    struct buffer script = rl_buffer(rl_system_allocator());
    rl_buffer_append_text(&script, "# shellcheck shell=bash\n"
                                   "# Made by `relive --completion`.\n"
                                   "_relive() {\n    local verbs='help");
    for (const struct verb *const *verb = all_verbs; *verb; verb++)
        rl_buffer_printf(&script, " %s", (*verb)->name);
    rl_buffer_append_text(&script, "'\n    local valued=' ");
    for (int flag = 0; flag < FLAG_COUNT; flag++)
        if (flag_shapes[flag].takes != TAKES_NOTHING)
            rl_buffer_printf(&script, "--%s ", flag_shapes[flag].name);
    rl_buffer_printf(&script, "'\n%s", completion_middle);
    for (const struct verb *const *verb = all_verbs; *verb; verb++) {
        rl_buffer_printf(&script, "    %s) flags='", (*verb)->name);
        for (const struct verb_flag *rule = (*verb)->flags; rule->flag; rule++)
            rl_buffer_printf(&script, "--%s ", flag_shapes[rule->flag].name);
        rl_buffer_append_text(&script, "--json' ;;\n");
    }
    rl_buffer_append_text(&script, completion_end);
    output_line(&script);
    rl_buffer_free(&script);
}
