/* From the command line to a checked invocation. */
#include "cli/arguments.h"

#include "base/error.h"
#include "base/suggest.h"
#include "base/time_text.h"
#include "cli/report.h"

#include <inttypes.h>

/* What splitting the words found wrong. It is told later, when the verb is known and --help has had
 * its chance. */
struct mistake {
    const char *word;    /* NULL if there is none */
    const char *problem; /* NULL for an unknown flag */
};

/* "--limit=3" gives "limit". */
static struct slice name_of(const char *word)
{
    word += word[1] == '-' ? 2 : 1;
    return rl_slice(word, strcspn(word, "="));
}

static enum flag find_flag(const char *word)
{
    if (strcmp(word, "-h") == 0)
        return FLAG_HELP;
    for (int flag = FLAG_NONE + 1; flag < FLAG_COUNT && word[1] == '-'; flag++)
        if (rl_slice_equal(name_of(word), rl_slice_of(flag_shapes[flag].name)))
            return (enum flag)flag;
    return FLAG_NONE;
}

/* Takes the flag at `words`, and returns how many words that was. */
static size_t take_flag(char *const *words, struct invocation *call, struct mistake *mistake)
{
    size_t taken = 1;
    enum flag flag = find_flag(words[0]);
    const char *equals = strchr(words[0], '=');
    const char *text = equals ? equals + 1 : NULL;
    const char *problem = NULL;
    if (flag_shapes[flag].takes == TAKES_NOTHING) {
        if (text && flag != FLAG_NONE)
            problem = "takes no value";
    } else {
        if (!text && words[1] && strncmp(words[1], "--", 2) != 0)
            text = words[taken++];
        if (!text || !*text)
            problem = "needs a value";
        else if (call->flags[flag].given)
            problem = "is given twice";
    }
    if ((problem || flag == FLAG_NONE) && !mistake->word)
        *mistake = (struct mistake){words[0], problem};
    call->flags[flag] = (struct flag_value){.given = flag != FLAG_NONE, .text = text};
    return taken;
}

/* Takes the flags out, and leaves the other words in their order. */
static void split(char **words, struct invocation *call, struct mistake *mistake)
{
    size_t kept = 0;
    bool flags_ended = false;
    for (size_t i = 0; words[i];) {
        if (flags_ended || words[i][0] != '-' || words[i][1] == '\0') {
            words[kept++] = words[i++];
        } else if (strcmp(words[i], "--") == 0) {
            flags_ended = true;
            i++;
        } else {
            i += take_flag(words + i, call, mistake);
        }
    }
    words[kept] = NULL;
}

static bool find_verb(const char *word, struct invocation *call)
{
    struct suggestion suggestion = {.typed = rl_slice_of(word)};
    for (const struct verb *const *verb = all_verbs; *verb; verb++) {
        if (strcmp(word, (*verb)->name) == 0) {
            call->verb = *verb;
            return true;
        }
        rl_suggest_offer(&suggestion, (*verb)->name);
    }
    if (suggestion.best)
        report_usage("there is no verb " QUOTED "; did you mean '%s'?", word, suggestion.best);
    else
        report_usage("there is no verb " QUOTED, word);
    return false;
}

static bool refuse_flag(const struct verb *verb, const char *dashes, struct slice name)
{
    struct suggestion suggestion = {.typed = name};
    rl_suggest_offer(&suggestion, flag_shapes[FLAG_JSON].name);
    rl_suggest_offer(&suggestion, flag_shapes[FLAG_HELP].name);
    rl_suggest_offer(&suggestion, flag_shapes[FLAG_VERSION].name);
    for (const struct verb_flag *known = verb ? verb->flags : NULL; known && known->flag; known++)
        rl_suggest_offer(&suggestion, flag_shapes[known->flag].name);

    const char *whose = verb ? verb->name : "relive";
    int size = name.size < 200 ? (int)name.size : 200;
    if (suggestion.best)
        report_usage("%s has no flag '%s%.*s'; did you mean '--%s'?", whose, dashes, size,
                     (const char *)name.data, suggestion.best);
    else
        report_usage("%s has no flag '%s%.*s'", whose, dashes, size, (const char *)name.data);
    return false;
}

static bool refuse_mistake(const struct verb *verb, const struct mistake *mistake)
{
    if (!mistake->problem)
        return refuse_flag(verb, mistake->word[1] == '-' ? "--" : "-", name_of(mistake->word));
    report_usage("--%s %s", flag_shapes[find_flag(mistake->word)].name, mistake->problem);
    return false;
}

static bool check_rule(const struct invocation *call, const struct verb_flag *rule)
{
    const struct flag_shape *shape = &flag_shapes[rule->flag];
    bool given = call->flags[rule->flag].given;
    if (!given && rule->required)
        report_usage("%s needs --%s %s", call->verb->name, shape->name, shape->value_name);
    else if (given && rule->needs && !call->flags[rule->needs].given)
        report_usage("--%s needs --%s", shape->name, flag_shapes[rule->needs].name);
    else if (given && call->flags[rule->excludes].given)
        report_usage("give --%s or --%s, not both", shape->name, flag_shapes[rule->excludes].name);
    else
        return true;
    return false;
}

static bool check_flags(const struct invocation *call)
{
    bool taken[FLAG_COUNT] = {[FLAG_JSON] = true};
    for (const struct verb_flag *rule = call->verb->flags; rule->flag; rule++)
        taken[rule->flag] = true;
    for (int flag = 0; flag < FLAG_COUNT; flag++)
        if (call->flags[flag].given && !taken[flag])
            return refuse_flag(call->verb, "--", rl_slice_of(flag_shapes[flag].name));
    for (const struct verb_flag *rule = call->verb->flags; rule->flag; rule++)
        if (!check_rule(call, rule))
            return false;
    return true;
}

static bool take_operands(char *const *words, struct invocation *call)
{
    const struct verb *verb = call->verb;
    bool is_missing = !words[0] || !words[0][0];
    if (is_missing && verb->source) {
        report_usage("%s needs %s", verb->name, verb->source);
        return false;
    }
    if (is_missing || (strcmp(words[0], "-") == 0 && !verb->source)) {
        report_usage("%s needs a STORE, the folder that holds the journal or a postgresql:// URL",
                     verb->name);
        return false;
    }
    call->store = words[0];
    call->operands = words + 1;
    for (size_t i = 0; call->operands[i]; i++) {
        if (i == verb->max_operands) {
            report_usage(QUOTED " is one argument too many for %s", call->operands[i], verb->name);
            return false;
        }
    }
    return true;
}

static bool parse_count(const struct flag_shape *shape, struct flag_value *value)
{
    uint64_t least = shape->takes == TAKES_POSITIVE;
    bool good = true;
    for (const char *digit = value->text; *digit && good; digit++)
        good = *digit >= '0' && *digit <= '9' &&
               !__builtin_mul_overflow(value->count, 10, &value->count) &&
               !__builtin_add_overflow(value->count, *digit - '0', &value->count);
    if (good && value->count >= least)
        return true;
    report_usage("--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not " QUOTED,
                 shape->name, least, UINT64_MAX, value->text);
    return false;
}

static bool parse_value(const struct flag_shape *shape, struct flag_value *value,
                        const struct time_zone *zone)
{
    if (shape->takes == TAKES_COUNT || shape->takes == TAKES_POSITIVE)
        return parse_count(shape, value);
    relive_error error;
    if (shape->takes == TAKES_TIME &&
        rl_time_parse(rl_slice_of(value->text), zone, &value->time, &error) != RELIVE_OK) {
        report_usage("--%s: %s", shape->name, error.message);
        return false;
    }
    return true;
}

static bool parse_values(struct invocation *call)
{
    const char *zone_name = call->flags[FLAG_TIMEZONE].text;
    struct time_zone *zone = NULL;
    relive_error error;
    if (zone_name &&
        rl_time_zone_load(zone_name, rl_system_allocator(), &zone, &error) != RELIVE_OK) {
        report_usage("--timezone: %s", error.message);
        return false;
    }
    bool good = true;
    for (int flag = 0; flag < FLAG_COUNT && good; flag++)
        if (call->flags[flag].text)
            good = parse_value(&flag_shapes[flag], &call->flags[flag], zone);
    rl_release(rl_system_allocator(), zone);
    return good;
}

static bool parse(char **words, struct invocation *call)
{
    struct mistake mistake = {0};
    split(words, call, &mistake);
    if (words[0] && strcmp(words[0], "help") == 0) {
        call->flags[FLAG_HELP].given = true;
        words++;
    }
    if (words[0] && !find_verb(words[0], call))
        return false;
    if (call->flags[FLAG_HELP].given || call->flags[FLAG_VERSION].given)
        return true;
    if (mistake.word)
        return refuse_mistake(call->verb, &mistake);
    if (!call->verb) {
        if (call->flags[FLAG_MAN].given || call->flags[FLAG_COMPLETION].given)
            return true;
        report_usage("usage: relive VERB STORE ...");
        return false;
    }
    return take_operands(words + 1, call) && check_flags(call) && parse_values(call);
}

bool arguments_parse(char **arguments, struct invocation *call)
{
    *call = (struct invocation){0};
    if (parse(arguments, call))
        return true;
    if (call->verb)
        report_note("see 'relive %s --help'", call->verb->name);
    else
        report_note("see 'relive --help' for the verbs");
    return false;
}
