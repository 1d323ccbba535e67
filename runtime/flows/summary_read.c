/* Reading a field as a number, in the ways that people and spreadsheets write one. */
#include "runtime/flows/summary.h"

#include "base/error.h"
#include "base/number_text.h"
#include "base/text.h"

#include <math.h>

enum {
    MOST_RUNS = 16,
    GROUP_DIGITS = 3,
    LARGEST_EXPONENT = 1000000000,
};

/* Runs of digits with one mark between each two: '.', ',', or ' ' for any that only groups. */
struct written {
    struct decimal decimal; /* its sign and exponent */
    bool has_exponent;
    struct slice runs[MOST_RUNS];
    char marks[MOST_RUNS];
    size_t mark_count;
};

static bool skip(struct reader *reader, const char *text)
{
    size_t size = strlen(text);
    return reader->left >= size && memcmp(reader->at, text, size) == 0 &&
           rl_read_bytes(reader, size).size;
}

static bool skip_space(struct reader *reader)
{
    return skip(reader, " ") || skip(reader, "\t") || skip(reader, "\r") || skip(reader, "\n") ||
           skip(reader, "\xc2\xa0") || skip(reader, "\xe2\x80\xaf");
}

static char read_mark(struct reader *reader)
{
    if (!reader->left)
        return 0;
    if (rl_skip_character(reader, '.'))
        return '.';
    if (rl_skip_character(reader, ','))
        return ',';
    struct reader ahead = *reader;
    if (!skip_space(&ahead) && !skip(&ahead, "'") && !skip(&ahead, "\xe2\x80\x99"))
        return 0;
    if (!ahead.left || *ahead.at < '0' || *ahead.at > '9')
        return 0;
    *reader = ahead;
    return ' ';
}

static bool read_exponent(struct reader *reader, int64_t *exponent)
{
    bool negative = !rl_skip_character(reader, '+') && rl_skip_character(reader, '-');
    struct slice digits = rl_read_digits(reader);
    for (size_t i = 0; i < digits.size && *exponent < LARGEST_EXPONENT; i++)
        *exponent = *exponent * 10 + (digits.data[i] - '0');
    if (negative)
        *exponent = -*exponent;
    return digits.size > 0;
}

static bool take_apart(struct slice text, struct written *written)
{
    struct reader reader = rl_reader(text);
    while (skip_space(&reader))
        continue;
    *written = (struct written){0};
    written->decimal.negative =
        !skip(&reader, "+") && (skip(&reader, "-") || skip(&reader, "\xe2\x88\x92"));
    size_t digits = 0;
    for (size_t run = 0;; run = ++written->mark_count) {
        if (run == MOST_RUNS)
            return false;
        written->runs[run] = rl_read_digits(&reader);
        digits += written->runs[run].size;
        written->marks[run] = read_mark(&reader);
        if (!written->marks[run])
            break;
    }
    written->has_exponent = skip(&reader, "e") || skip(&reader, "E");
    if (written->has_exponent && !read_exponent(&reader, &written->decimal.exponent))
        return false;
    while (skip_space(&reader))
        continue;
    return digits && !reader.left;
}

/* Whether the first `marks` marks could be ones that group thousands, or lakhs as in 1,23,456. */
static bool are_groups(const struct written *written, size_t marks)
{
    struct slice first = written->runs[0];
    if (!first.size || first.size > GROUP_DIGITS || first.data[0] == '0')
        return false;
    for (size_t i = 0; i < marks; i++) {
        size_t size = written->runs[i + 1].size;
        bool is_lakh = written->marks[i] == ',' && size == GROUP_DIGITS - 1 && i + 1 < marks;
        if (written->marks[i] != written->marks[0] || (size != GROUP_DIGITS && !is_lakh))
            return false;
    }
    return true;
}

static double value_of(const struct written *written, size_t groups)
{
    uint8_t whole[MOST_RUNS * GROUP_DIGITS];
    struct decimal decimal = written->decimal;
    decimal.whole = written->runs[0];
    if (groups) {
        uint8_t *end = whole;
        for (size_t i = 0; i <= groups; i++)
            end = rl_put_slice(end, written->runs[i]);
        decimal.whole = rl_slice(whole, (size_t)(end - whole));
    }
    if (groups < written->mark_count)
        decimal.fraction = written->runs[written->mark_count];
    return rl_decimal_to_float(&decimal, WIDTH_DOUBLE);
}

/* Why a number with this decimal mark cannot be trusted, or NULL. */
static const char *doubt_about(char mark, bool could_group, const struct notation *notation)
{
    if (mark == ',' && !notation->local)
        return could_group ? "its comma may mark decimals or thousands"
                           : "a decimal comma is read only in CSV with semicolons";
    if (!could_group || !notation->local)
        return NULL;
    if (mark == ',')
        return notation->has_decimal_point
                   ? "beside numbers with decimal points, its comma may mark decimals or thousands"
                   : NULL;
    if (notation->has_decimal_point && !notation->has_decimal_comma)
        return NULL;
    return "in CSV with semicolons, its point may mark decimals or thousands";
}

static enum number_reading read_written(struct slice text, struct notation *notation, double *value,
                                        relive_error *error)
{
    struct written written;
    if (!take_apart(text, &written))
        return NUMBER_SKIPPED;
    size_t marks = written.mark_count, groups = marks;
    char last = written.marks[marks ? marks - 1 : 0], point = 0;
    if (marks && last != ' ' && (marks == 1 || last != written.marks[0])) {
        point = last;
        groups--;
    }
    if (groups && !are_groups(&written, groups))
        return NUMBER_SKIPPED;
    bool could_group = point && !groups && !written.has_exponent && are_groups(&written, 1);
    const char *doubt = doubt_about(point, could_group, notation);
    if (doubt) {
        rl_error_set(error, RELIVE_INVALID,
                     "the number '%.*s' is ambiguous: %s. Write it with a decimal point and no "
                     "grouping, in JSON or in CSV with commas",
                     (int)(text.size < 100 ? text.size : 100), (const char *)text.data, doubt);
        return NUMBER_AMBIGUOUS;
    }
    if (!could_group) {
        notation->has_decimal_comma |= point == ',' || (!point && last == '.');
        notation->has_decimal_point |= point == '.' || (!point && last == ',');
    }
    *value = value_of(&written, groups);
    return groups || point == ',' ? NUMBER_LOCAL : NUMBER_PLAIN;
}

enum number_reading rl_number_read(enum json_kind kind, struct slice text,
                                   struct notation *notation, double *value, relive_error *error)
{
    if (kind != JSON_NUMBER && kind != JSON_STRING)
        return NUMBER_SKIPPED;
    struct notation plain = {0};
    if (!notation || kind == JSON_NUMBER)
        notation = &plain;
    enum number_reading reading = NUMBER_PLAIN;
    struct decimal decimal;
    double number = NAN;
    if (!notation->local && rl_decimal_parse(text, &decimal))
        number = rl_decimal_to_float(&decimal, WIDTH_DOUBLE);
    else
        reading = read_written(text, notation, &number, error);
    if (reading == NUMBER_AMBIGUOUS)
        return reading;
    if (!isfinite(number))
        return NUMBER_SKIPPED;
    /* With only one zero, a minimum or median does not depend on the order of the values. */
    *value = number == 0 ? 0 : number;
    return reading;
}
