/* Typed reads of a flow's JSON, and the lines of the report. */
#include "runtime/flows/spec_check.h"

#include "base/error.h"
#include "base/text.h"
#include "runtime/flows/summary.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum {
    DEEPEST_PATH = 16,
    LONGEST_LINE = 1024,
};

void rl_flow_report_free(struct flow_report *report)
{
    rl_buffer_free(&report->errors);
    rl_buffer_free(&report->warnings);
    report->error_count = report->warning_count = 0;
}

struct spot rl_spot_member(const struct spot *object, const char *key)
{
    const struct json *member = rl_json_member(object->json, key);
    return (struct spot){member && member->kind != JSON_NULL ? member : NULL, object, key, 0};
}

static void move_to(struct spot *spot, const struct json *item)
{
    spot->json = item;
    if (item && spot->parent->json->kind == JSON_OBJECT)
        spot->key = (const char *)item->key.data;
}

struct spot rl_spot_first(const struct spot *container)
{
    struct spot spot = {.parent = container};
    move_to(&spot, container->json ? container->json->first : NULL);
    return spot;
}

void rl_spot_next(struct spot *spot)
{
    spot->index++;
    move_to(spot, spot->json->next);
}

static void write_path(struct buffer *to, const struct spot *spot)
{
    const struct spot *steps[DEEPEST_PATH];
    size_t depth = 0;
    for (; spot->parent && depth < DEEPEST_PATH; spot = spot->parent)
        steps[depth++] = spot;
    for (size_t i = depth; i-- > 0;) {
        const char *key = steps[i]->key;
        if (!key) {
            rl_buffer_printf(to, "[%zu]", steps[i]->index);
            continue;
        }
        rl_buffer_append_text(to, i + 1 < depth ? "." : "");
        rl_text_append_printable(to, rl_slice(key, strnlen(key, FLOW_MAX_NAME_BYTES)));
    }
    rl_buffer_append_text(to, depth ? ": " : "");
}

RELIVE_PRINTF(4, 0)
static void add_line(struct buffer *to, size_t count, const struct spot *spot, const char *format,
                     va_list arguments)
{
    if (count == FLOW_MAX_PROBLEMS + 1)
        rl_buffer_append_text(to, "and more, which are not listed\n");
    if (count > FLOW_MAX_PROBLEMS)
        return;
    char line[LONGEST_LINE];
    vsnprintf(line, sizeof line, format, arguments);
    write_path(to, spot);
    rl_text_append_printable(to, rl_slice_of(line));
    rl_buffer_append_u8(to, '\n');
}

void rl_check_error(struct checker *checker, const struct spot *spot, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_line(&checker->report->errors, ++checker->report->error_count, spot, format, arguments);
    va_end(arguments);
}

void rl_check_warning(struct checker *checker, const struct spot *spot, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_line(&checker->report->warnings, ++checker->report->warning_count, spot, format, arguments);
    va_end(arguments);
}

void rl_check_unknown(struct checker *checker, const struct spot *spot, const char *what,
                      struct suggestion near, const char *const *known)
{
    struct buffer hint = rl_buffer(checker->arena->allocator);
    for (size_t i = 0; known && known[i]; i++)
        rl_suggest_offer(&near, known[i]);
    if (near.best)
        rl_buffer_printf(&hint, "; did you mean " QUOTED "?", near.best);
    for (size_t i = 0; !near.best && known && known[i]; i++)
        rl_buffer_printf(&hint, "%s'%s'", !i ? "; use " : known[i + 1] ? ", " : " or ", known[i]);
    rl_buffer_append_u8(&hint, '\0');
    checker->out_of_memory |= hint.failed;
    rl_check_error(checker, spot, "unknown %s " QUOTED "%s", what, (const char *)near.typed.data,
                   hint.failed ? "" : (const char *)hint.data);
    rl_buffer_free(&hint);
}

relive_status rl_check_outcome(const struct checker *checker, size_t errors_before)
{
    const struct flow_report *report = checker->report;
    if (checker->out_of_memory || report->errors.failed || report->warnings.failed)
        return RELIVE_NO_MEMORY;
    return report->error_count > errors_before ? RELIVE_INVALID : RELIVE_OK;
}

void *rl_check_allocate(struct checker *checker, size_t count, size_t size)
{
    size_t bytes = (count ? count : 1) * size;
    void *memory = rl_arena_allocate(checker->arena, bytes);
    checker->out_of_memory |= !memory;
    return memory ? memset(memory, 0, bytes) : NULL;
}

const char *rl_check_json_text(struct checker *checker, const struct json *value)
{
    struct buffer text = rl_buffer(checker->arena->allocator);
    rl_json_write(&text, value);
    char *copy = text.failed ? NULL : rl_arena_copy_text(checker->arena, text.data, text.size);
    rl_buffer_free(&text);
    checker->out_of_memory |= !copy;
    return copy;
}

bool rl_check_kind(struct checker *checker, const struct spot *spot, enum json_kind kind)
{
    if (spot->json && spot->json->kind == kind)
        return true;
    if (spot->json)
        rl_check_error(checker, spot, "%smust be %s, not %s", spot->parent ? "" : "a flow ",
                       rl_json_kind_name(kind), rl_json_kind_name(spot->json->kind));
    else
        rl_check_error(checker, spot, "is missing; give %s", rl_json_kind_name(kind));
    return false;
}

static int find_word(const char *const *words, struct slice text)
{
    for (int i = 0; words[i]; i++)
        if (rl_slice_equal(rl_slice_of(words[i]), text))
            return i;
    return -1;
}

bool rl_check_object(struct checker *checker, const struct spot *spot, const char *const *keys)
{
    if (!rl_check_kind(checker, spot, JSON_OBJECT))
        return false;
    uint32_t seen = 0;
    for (struct spot member = rl_spot_first(spot); member.json; rl_spot_next(&member)) {
        int index = find_word(keys, member.json->key);
        if (index < 0) {
            struct suggestion near = {.typed = member.json->key};
            rl_check_unknown(checker, &member, "key", near, keys);
            continue;
        }
        if (seen & (1U << index))
            rl_check_error(checker, &member, "is given twice");
        seen |= 1U << index;
    }
    return true;
}

const char *rl_check_text(struct checker *checker, const struct spot *spot)
{
    if (!rl_check_kind(checker, spot, JSON_STRING))
        return NULL;
    const char *text = (const char *)spot->json->text.data;
    if (strlen(text) == spot->json->text.size)
        return text;
    rl_check_error(checker, spot, "must not hold a NUL");
    return NULL;
}

const char *rl_check_filled_text(struct checker *checker, const struct spot *spot)
{
    const char *text = rl_check_text(checker, spot);
    if (!text || *text)
        return text;
    rl_check_error(checker, spot, "must not be empty");
    return NULL;
}

int rl_check_choice(struct checker *checker, const struct spot *spot, const char *const *words)
{
    const char *text = rl_check_text(checker, spot);
    int index = text ? find_word(words, rl_slice_of(text)) : -1;
    if (text && index < 0)
        rl_check_unknown(checker, spot, "value", (struct suggestion){.typed = rl_slice_of(text)},
                         words);
    return index;
}

bool rl_check_number(struct checker *checker, const struct spot *spot, double *value)
{
    const struct json *json = spot->json;
    if (json && rl_number_read(json->kind, json->text, NULL, value, NULL) == NUMBER_PLAIN)
        return true;
    if (rl_check_kind(checker, spot, JSON_NUMBER))
        rl_check_error(checker, spot, "is too large");
    return false;
}

int64_t rl_check_whole(struct checker *checker, const struct spot *spot, int64_t least,
                       int64_t most)
{
    double value;
    if (!rl_check_number(checker, spot, &value))
        return -1;
    if (value >= (double)least && value <= (double)most && value == floor(value))
        return (int64_t)value;
    rl_check_error(checker, spot, "must be a whole number from %" PRId64 " to %" PRId64, least,
                   most);
    return -1;
}

void rl_check_overlap(struct checker *checker, const struct spot *slide, struct flow_span span)
{
    if (span.unit == SPAN_MS && span.slide > 0 && span.size / span.slide > FLOW_MAX_OVERLAP)
        rl_check_error(checker, slide, "is too small: more than %d windows would be open at once",
                       FLOW_MAX_OVERLAP);
}
