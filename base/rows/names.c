/* Finding a field by the name that someone typed. */
#include "base/rows/names.h"

#include "base/error.h"
#include "base/suggest.h"
#include "base/text.h"

#include <stdio.h>

enum {
    NO_BREAK_SPACE = 0xa0,
    LIST_BYTES = 400,
};

static bool is_space(uint32_t code)
{
    return code == ' ' || code == '\t' || code == '\n' || code == '\r';
}

struct slice rl_trim(struct slice text)
{
    for (size_t size = 1; size && text.size; text = rl_slice(text.data + size, text.size - size))
        size = text.size >= 2 && !memcmp(text.data, "\xc2\xa0", 2) ? 2 : is_space(text.data[0]);
    for (size_t size = 1; size && text.size; text.size -= size) {
        const uint8_t *end = text.data + text.size;
        size = text.size >= 2 && !memcmp(end - 2, "\xc2\xa0", 2) ? 2 : is_space(end[-1]);
    }
    return text;
}

/* ASCII, Latin-1, Greek and Cyrillic, whatever the host's locale is. */
static uint32_t lower_case(uint32_t code)
{
    bool is_upper = (code >= 'A' && code <= 'Z') ||
                    (code >= 0xc0 && code <= 0xde && code != 0xd7) ||
                    (code >= 0x391 && code <= 0x3ab) || (code >= 0x410 && code <= 0x42f);
    return is_upper ? code + 0x20 : code;
}

/* The next character that counts, or UINT32_MAX at the end. A byte that is not UTF-8 is Latin-1. */
static uint32_t next_letter(struct slice *text)
{
    while (text->size) {
        uint32_t code;
        size_t size = rl_utf8_decode(*text, &code);
        size += !size;
        *text = rl_slice(text->data + size, text->size - size);
        if (!is_space(code) && code != '_' && code != NO_BREAK_SPACE)
            return lower_case(code);
    }
    return UINT32_MAX;
}

bool rl_names_are_alike(struct slice a, struct slice b)
{
    for (uint32_t letter; (letter = next_letter(&a)) == next_letter(&b);) {
        if (letter == UINT32_MAX)
            return true;
    }
    return false;
}

struct search {
    bool is_loose;
    const struct json *found;
    const struct json *rival;   /* as good a loose match */
    const struct json *deepest; /* the last object that the path led to */
    struct slice rest;          /* what was missing there */
};

static bool matches(const struct search *search, const struct json *parent, struct slice key,
                    size_t index, struct slice name)
{
    char digits[24];
    if (parent->kind == JSON_ARRAY)
        key = rl_slice(digits, (size_t)snprintf(digits, sizeof digits, "%zu", index));
    return search->is_loose ? rl_names_are_alike(key, name) : rl_slice_equal(key, name);
}

/* A key may itself hold dots, so each dot is tried as a step, after the whole name. */
static void search_in(struct search *search, const struct json *parent, struct slice name)
{
    if (parent->kind == JSON_OBJECT) {
        search->deepest = parent;
        search->rest = name;
    }
    size_t index = 0;
    for (const struct json *item = parent->first; item; item = item->next) {
        if (!matches(search, parent, item->key, index++, name))
            continue;
        *(search->found ? &search->rival : &search->found) = item;
        if (!search->is_loose)
            return;
    }
    for (size_t dot = 0; dot < name.size && !search->found; dot++) {
        if (name.data[dot] != '.')
            continue;
        index = 0;
        for (const struct json *item = parent->first; item && !search->found; item = item->next) {
            if (matches(search, parent, item->key, index++, rl_slice(name.data, dot)))
                search_in(search, item, rl_slice(name.data + dot + 1, name.size - dot - 1));
        }
    }
}

static relive_status refuse_missing(const struct search *search, struct slice name,
                                    const char *noun, relive_error *error)
{
    struct suggestion suggestion = {.typed = search->rest};
    char list[LIST_BYTES + 128] = "none";
    int used = 0;
    for (const struct json *item = search->deepest->first; item; item = item->next) {
        const char *key = (const char *)item->key.data;
        rl_suggest_offer(&suggestion, key);
        if (used < LIST_BYTES)
            used += snprintf(list + used, sizeof list - (size_t)used, "%s'%.100s'",
                             used ? ", " : "", key);
    }
    const char *typed = (const char *)name.data;
    if (suggestion.best)
        return rl_fail(error, RELIVE_INVALID, "there is no %s " QUOTED "; did you mean '%.*s%s'?",
                       noun, typed, (int)(name.size - search->rest.size), typed, suggestion.best);
    return rl_fail(error, RELIVE_INVALID, "there is no %s " QUOTED "; it has %s%s", noun, typed,
                   list, used < LIST_BYTES ? "" : "...");
}

relive_status rl_field_find(const struct json *object, const struct wanted_field *field,
                            const char *noun, const struct json **found, relive_error *error)
{
    struct search search = {.deepest = object, .rest = field->name};
    search_in(&search, object, field->name);
    search.is_loose = true;
    if (!search.found)
        search_in(&search, object, field->name);
    *found = search.found;
    if (search.found && search.rival)
        return rl_fail(error, RELIVE_INVALID,
                       QUOTED " could be the %s " QUOTED " or " QUOTED "; name one exactly",
                       (const char *)field->name.data, noun, (const char *)search.found->key.data,
                       (const char *)search.rival->key.data);
    return search.found || !field->required ? RELIVE_OK
                                            : refuse_missing(&search, field->name, noun, error);
}
