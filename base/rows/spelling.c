/* Reading dates and times in their usual spellings, word by word.
 *
 * A time of day is known by its colon and may stand anywhere, as may a month's or a weekday's name.
 * The numbers that are left are the date. */
#include "base/rows/spelling.h"

#include "base/text.h"
#include "base/time_text.h"

#include <strings.h>

enum {
    DATE_PARTS = 3,
    FIRST_SHORT_YEAR = 69, /* as POSIX has it: 1969 to 2068 */
};

struct words {
    struct reader reader;
    struct spelling *spelling;
    struct slice numbers[DATE_PARTS];
    size_t count;
    int named_month;
    bool has_clock;
    bool has_half_day;
    bool has_numeric_offset;
};

static int number_of(const uint8_t *digits, size_t count)
{
    int value = 0;
    while (count--)
        value = value * 10 + (*digits++ - '0');
    return value;
}

static uint8_t peek(const struct reader *reader, size_t ahead)
{
    return ahead < reader->left ? reader->at[ahead] : 0;
}

static bool is_digit(uint8_t byte)
{
    return byte >= '0' && byte <= '9';
}

static bool is_letter(uint8_t byte)
{
    return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
}

/* Its place, from 1, among names that each end in a space. From `least` letters on, a name's start
 * will do. */
static int find_word(struct slice word, const char *names, size_t least)
{
    for (int place = 1; *names; place++) {
        size_t size = strcspn(names, " ");
        if ((word.size == size || (word.size >= least && word.size < size)) &&
            strncasecmp(names, (const char *)word.data, word.size) == 0)
            return place;
        names += size + 1;
    }
    return 0;
}

static struct slice read_letters(struct reader *reader)
{
    size_t size = 0;
    while (is_letter(peek(reader, size)))
        size++;
    return rl_read_bytes(reader, size);
}

static bool read_pair(struct reader *reader, int *value)
{
    struct slice digits = rl_read_digits(reader);
    *value = digits.size == 2 ? number_of(digits.data, 2) : 0;
    return digits.size == 2;
}

static void read_fraction(struct words *words)
{
    struct reader *reader = &words->reader;
    if ((peek(reader, 0) == '.' || peek(reader, 0) == ',') && is_digit(peek(reader, 1))) {
        rl_read_u8(reader);
        words->spelling->nanos = rl_nanos_of(rl_read_digits(reader));
    }
}

/* 9:30, 09:30:15.5, or after a whole date also 0930, 093015, 09.30.15 and the 9 of 9 pm. */
static bool read_clock(struct words *words, struct slice digits)
{
    struct spelling *time = words->spelling;
    struct reader *reader = &words->reader;
    if (words->has_clock)
        return false;
    words->has_clock = true;
    if (digits.size == 4 || digits.size == 6) {
        time->hour = number_of(digits.data, 2);
        time->minute = number_of(digits.data + 2, 2);
        time->second = number_of(digits.data + 4, digits.size - 4);
        if (digits.size == 6)
            read_fraction(words);
        return true;
    }
    if (digits.size > 2)
        return false;
    time->hour = number_of(digits.data, digits.size);
    char mark = peek(reader, 0) == '.' ? '.' : ':';
    if (!rl_skip_character(reader, mark))
        return true;
    if (!read_pair(reader, &time->minute))
        return false;
    if (!rl_skip_character(reader, mark))
        return true;
    bool has_seconds = read_pair(reader, &time->second);
    read_fraction(words);
    return has_seconds;
}

static bool read_number(struct words *words)
{
    struct reader *reader = &words->reader;
    struct slice digits = rl_read_digits(reader);
    bool has_date = words->count + (words->named_month != 0) == DATE_PARTS;
    if (has_date || (peek(reader, 0) == ':' && digits.size <= 2))
        return read_clock(words, digits);
    if (!words->count && !words->named_month && digits.size >= 8) {
        words->numbers[0] = rl_slice(digits.data, 4);
        words->numbers[1] = rl_slice(digits.data + 4, 2);
        words->numbers[2] = rl_slice(digits.data + 6, 2);
        words->count = DATE_PARTS;
        return digits.size == 8 || read_clock(words, rl_slice(digits.data + 8, digits.size - 8));
    }
    words->numbers[words->count++] = digits;
    rl_skip_character(reader, ':'); /* a web server's log has one after the year */
    return digits.size <= 2 || digits.size == 4;
}

static bool read_offset(struct words *words)
{
    struct reader *reader = &words->reader;
    int sign = rl_read_u8(reader) == '-' ? -1 : 1, minutes = 0;
    struct slice digits = rl_read_digits(reader);
    if (words->has_numeric_offset || !digits.size || digits.size > 4)
        return false;
    int hours = number_of(digits.data, digits.size);
    if (digits.size > 2) {
        minutes = hours % 100;
        hours /= 100;
    } else if (rl_skip_character(reader, ':') && !read_pair(reader, &minutes)) {
        return false;
    }
    words->has_numeric_offset = words->spelling->has_offset = true;
    words->spelling->offset = sign * (hours * SECONDS_PER_HOUR + minutes * SECONDS_PER_MINUTE);
    return hours <= 23 && minutes <= 59;
}

static bool read_half_day(struct words *words, bool is_afternoon)
{
    int *hour = &words->spelling->hour;
    if (!words->has_clock || words->has_half_day || *hour > 12)
        return false;
    words->has_half_day = true;
    *hour = *hour % 12 + (is_afternoon ? 12 : 0);
    return true;
}

static bool read_word(struct words *words)
{
    struct reader *reader = &words->reader;
    struct slice word = read_letters(reader);
    int month = find_word(word,
                          "january february march april may june july august september october "
                          "november december ",
                          3);
    if (month) {
        bool fits = !words->named_month && words->count < DATE_PARTS;
        words->named_month = month;
        return fits;
    }
    int half = find_word(word, "am pm ", 1);
    if (half) {
        if (word.size == 1 && peek(reader, 0) == '.' && (peek(reader, 1) | 0x20) == 'm')
            rl_read_bytes(reader, 2);
        return read_half_day(words, half == 2);
    }
    if (find_word(word, "z ut utc gmt ", SIZE_MAX))
        return words->spelling->has_offset = true;
    if (find_word(word, "monday tuesday wednesday thursday friday saturday sunday ", 3) ||
        find_word(word, "t at of st nd rd th ", SIZE_MAX))
        return true;
    if (!words->has_clock || word.size < 3 || word.size > 5)
        return false;
    if (!words->has_numeric_offset)
        words->spelling->doubt = DOUBT_ZONE;
    return true;
}

static bool skip_bytes(struct reader *reader, const char *bytes)
{
    size_t size = strlen(bytes);
    return reader->left >= size && memcmp(reader->at, bytes, size) == 0 &&
           rl_read_bytes(reader, size).size;
}

static bool read_next(struct words *words)
{
    struct reader *reader = &words->reader;
    uint8_t byte = peek(reader, 0);
    if (is_digit(byte))
        return read_number(words);
    if (is_letter(byte))
        return read_word(words);
    if (words->has_clock && (byte == '+' || byte == '-') && is_digit(peek(reader, 1)))
        return read_offset(words);
    /* The zone's name after its offset adds nothing: (CEST) or [Europe/Paris]. */
    if (words->has_numeric_offset && (byte == '(' || byte == '['))
        return rl_read_bytes(reader, reader->left).size;
    if (byte && strchr(" \t,-/._", byte))
        return rl_read_u8(reader);
    return skip_bytes(reader, "\xc2\xa0") || skip_bytes(reader, "\xe2\x80\xaf"); /* no-break */
}

static bool arrange_date(const struct words *words)
{
    struct spelling *spelling = words->spelling;
    if (words->count + (words->named_month != 0) != DATE_PARTS)
        return false;
    int values[DATE_PARTS] = {0};
    for (size_t i = 0; i < words->count; i++)
        values[i] = number_of(words->numbers[i].data, words->numbers[i].size);
    bool year_leads = words->numbers[0].size == 4;
    if (words->named_month) {
        int year = values[!year_leads];
        if (!year_leads && words->numbers[1].size == 2)
            year += year < FIRST_SHORT_YEAR ? 2000 : 1900;
        spelling->date = (struct date){year, words->named_month, values[year_leads]};
        return year_leads || words->numbers[1].size > 1;
    }
    spelling->date = year_leads ? (struct date){values[0], values[1], values[2]}
                                : (struct date){values[2], values[1], values[0]};
    if (!year_leads && spelling->doubt == DOUBT_NONE)
        spelling->doubt = words->numbers[2].size == 4 ? DOUBT_ORDER : DOUBT_YEAR;
    return true;
}

bool rl_spelling_read(struct slice text, struct spelling *spelling)
{
    *spelling = (struct spelling){0};
    struct words words = {.reader = rl_reader(text), .spelling = spelling};
    while (words.reader.left) {
        if (!read_next(&words))
            return false;
    }
    return arrange_date(&words);
}
