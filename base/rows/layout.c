/* Finding a CSV file's delimiter and header.
 *
 * The first records are split by each delimiter. The one that shows most of the wanted names wins,
 * else the one that gives most records the same width. Lines above the header are dropped, so the
 * rule for them is narrow: they have fewer cells than it has, and it holds wanted names or at least
 * no number. A wrong choice then ends in bad rows, and not in lost ones. */
#include "base/rows/layout.h"

#include "base/error.h"

#include <strings.h>

enum {
    SAMPLE_RECORDS = 40,
    SAMPLE_BYTES = 1 << 20,
};

/* A record that is not blank. */
struct shape {
    size_t offset;
    size_t width;
    size_t filled;
    size_t names; /* of the wanted ones */
    bool has_number;
    bool is_spaced;
    bool follows_blank;
};

struct sample {
    char delimiter;
    struct shape shapes[SAMPLE_RECORDS];
    size_t count;
    size_t width; /* the commonest */
    size_t votes; /* records of that width */
    struct shape header;
};

static bool is_number(struct slice text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (!strchr("0123456789+-.,:/ ", text.data[i]))
            return false;
    }
    return text.size != 0;
}

static struct shape shape_of(const struct record *record, const struct wanted *wanted)
{
    struct shape shape = {.width = record->count, .filled = rl_record_filled(record)};
    for (size_t i = 0; i < record->count; i++)
        shape.has_number |= is_number(rl_trim(record->cells[i].text));
    for (size_t field = 0; field < wanted->count; field++) {
        size_t i = 0;
        while (i < record->count &&
               !rl_names_are_alike(record->cells[i].text, wanted->fields[field].name))
            i++;
        shape.names += i < record->count;
    }
    return shape;
}

/* As in "a, b, c". The record was split by a dialect that takes such spaces. */
static bool is_spaced(const struct record *record, char delimiter)
{
    for (size_t i = 1; i < record->count; i++) {
        const uint8_t *before = record->cells[i].text.data - 1;
        before -= *before == '"';
        if (*before != ' ' || before[-1] != (uint8_t)delimiter)
            return false;
    }
    /* Space on both sides is padding, which the cells keep. */
    struct slice first = record->cells[0].text;
    return record->count > 1 && !(first.size && first.data[first.size - 1] == ' ');
}

/* False if memory runs out. */
static bool take_sample(struct sample *sample, const struct input *input, size_t at,
                        const struct wanted *wanted, struct record *record)
{
    struct slice text = rl_input_rest(input);
    struct dialect dialect;
    rl_dialect_init(&dialect, sample->delimiter, sample->delimiter != ' ');
    for (bool follows_blank = false; at < text.size && sample->count < SAMPLE_RECORDS;) {
        enum split split = rl_record_split(record, &dialect,
                                           rl_slice(text.data + at, text.size - at), input->ended);
        if (split == SPLIT_NO_MEMORY || split == SPLIT_PARTIAL)
            return split == SPLIT_PARTIAL;
        struct shape shape = {.width = 1, .filled = 1};
        if (split == SPLIT_WHOLE) {
            shape = shape_of(record, wanted);
            shape.is_spaced = is_spaced(record, sample->delimiter);
        }
        shape.offset = at;
        shape.follows_blank = follows_blank;
        follows_blank = !shape.filled;
        if (shape.filled)
            sample->shapes[sample->count++] = shape;
        at += record->size;
        while (split != SPLIT_WHOLE && !rl_is_line_end(text.data[at++]))
            continue;
        at += at < text.size && text.data[at - 1] == '\r' && text.data[at] == '\n';
    }
    return true;
}

static void count_votes(struct sample *sample)
{
    for (size_t i = 0; i < sample->count; i++) {
        size_t width = sample->shapes[i].width, votes = 0;
        for (size_t j = 0; j < sample->count; j++)
            votes += sample->shapes[j].width == width;
        if (votes > sample->votes || (votes == sample->votes && width > sample->width)) {
            sample->votes = votes;
            sample->width = width;
        }
    }
}

/* Whether `shape` is a better header than the best above it. `most` is the most cells that any
 * record above it has filled. */
static bool is_better_header(const struct sample *sample, const struct shape *shape, size_t most)
{
    const struct shape *best = &sample->header;
    if (shape->names > best->names)
        return shape->filled > most || (shape->filled == most && shape->follows_blank);
    if (shape->names < best->names || shape->filled <= most || shape->has_number)
        return false;
    if (best->names)
        return best->width != sample->width && shape->width == sample->width;
    /* One column of prose, such as "Smith, Ann", is as likely as a title. */
    if (best->width == 1 && shape->is_spaced && !shape->follows_blank)
        return false;
    return shape->width == sample->width && (shape->follows_blank || most * 2 < shape->filled ||
                                             (most == 1 && best->width < shape->width));
}

static void choose_header(struct sample *sample)
{
    sample->header = sample->shapes[0];
    size_t most = sample->header.filled;
    for (size_t i = 1; i < sample->count; i++) {
        const struct shape *shape = &sample->shapes[i];
        if (is_better_header(sample, shape, most))
            sample->header = *shape;
        most = shape->filled > most ? shape->filled : most;
    }
}

static bool is_better_sample(const struct sample *a, const struct sample *b)
{
    if (a->header.names != b->header.names)
        return a->header.names > b->header.names;
    if (a->header.width == 1 || b->header.width == 1)
        return a->header.width > b->header.width;
    if ((a->width == 1) != (b->width == 1))
        return b->width == 1;
    /* On a tie the comma loses, since it is the one that also stands in names and numbers. */
    return a->votes != b->votes ? a->votes > b->votes : a->width >= b->width;
}

/* Excel's first line, such as sep=; which it may quote. Gives its size, or 0. */
static size_t read_sep_line(struct slice text, char *delimiter)
{
    size_t quote = text.data[0] == '"', size = strlen("sep=;") + 2 * quote;
    if (text.size < size || strncasecmp((const char *)text.data + quote, "sep=", 4) != 0)
        return 0;
    uint8_t named = text.data[quote + 4];
    while (size < text.size && text.data[size] == named)
        size++;
    if (!rl_is_line_end(text.data[size]) || rl_is_line_end(named) || named == '"' ||
        named >= 0x7f || !named)
        return 0;
    *delimiter = (char)named;
    return size;
}

static bool find_best(struct sample *best, const struct input *input, const struct wanted *wanted,
                      struct record *record)
{
    char named[2] = "";
    size_t start = read_sep_line(rl_input_rest(input), &named[0]);
    *best = (struct sample){0};
    for (const char *delimiter = start ? named : ",|;\t"; *delimiter; delimiter++) {
        struct sample sample = {.delimiter = *delimiter};
        if (!take_sample(&sample, input, start, wanted, record))
            return false;
        count_votes(&sample);
        choose_header(&sample);
        if (!best->count || (sample.count && is_better_sample(&sample, best)))
            *best = sample;
    }
    return true;
}

/* A pipe that has paused must not hold back a whole row for the sake of a larger sample. */
static bool is_enough(const struct sample *sample, const struct input *input)
{
    size_t count = sample->count, size = rl_input_rest(input).size;
    if (input->ended || count == SAMPLE_RECORDS || (count && size > SAMPLE_BYTES))
        return true;
    if (count < 2 || rl_input_is_ready(input))
        return false;
    const struct shape *last = &sample->shapes[count - 1];
    return last->offset > sample->header.offset &&
           (sample->header.names || last->width == sample->header.width);
}

enum rows_outcome rl_layout_find(struct input *input, const struct wanted *wanted,
                                 struct record *record, struct dialect *dialect,
                                 relive_error *error)
{
    struct sample best = {0};
    for (;;) {
        if (!find_best(&best, input, wanted, record))
            return rl_rows_outcome(rl_no_memory(error));
        if (is_enough(&best, input))
            break;
        if (rl_input_rest(input).size > ROWS_MAX_ROW_BYTES) {
            rl_error_set(error, RELIVE_INVALID, "no header ends in its first %zu MB",
                         ROWS_MAX_ROW_BYTES >> 20);
            return ROWS_FAILED;
        }
        enum rows_outcome outcome = rl_input_fill(input, error);
        if (outcome != ROWS_ROW)
            return outcome;
    }
    if (!best.count)
        return ROWS_END;
    rl_dialect_init(dialect, best.delimiter, best.header.is_spaced);
    rl_input_pass(input, best.header.offset);
    return ROWS_ROW;
}
