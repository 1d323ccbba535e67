/* Numbers to and from JSON's notation.
 *
 * The locale reaches the C library's conversions only through the decimal point. So strtod is only
 * ever given digits and an exponent, and only those are taken from what snprintf writes. */
#include "base/number_text.h"

#include "base/text.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define LARGEST_EXPONENT (INT64_C(1) << 48)

enum {
    /* A value halfway between two doubles has at most 768 digits; later ones only break the tie. */
    DECIDING_DIGITS = 800,
    FITTING_DIGITS = 19, /* so many always fit 64 bits */
    /* Outside these places of the decimal point, JavaScript too writes an exponent. */
    LEAST_PLAIN_POINT = -5,
    GREATEST_PLAIN_POINT = 21,
};

static const double powers_of_ten[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                       1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                       1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static const struct {
    int safe_digits;   /* two decimals of so many digits are never the same normal value */
    int enough_digits; /* so many always read back */
    int exact_power;   /* the greatest power of ten that it holds exactly */
    double least_normal;
} widths[] = {
    [WIDTH_FLOAT] = {FLT_DIG, FLT_DECIMAL_DIG, 10, FLT_MIN},
    [WIDTH_DOUBLE] = {DBL_DIG, DBL_DECIMAL_DIG, 22, DBL_MIN},
};

/* digits * 10^exponent */
struct scaled {
    uint64_t digits;
    int64_t exponent;
};

bool rl_decimal_parse(struct slice text, struct decimal *decimal)
{
    struct reader reader = rl_reader(text);
    *decimal = (struct decimal){.negative = rl_skip_character(&reader, '-')};
    decimal->whole = rl_read_digits(&reader);
    if (!decimal->whole.size || (decimal->whole.size > 1 && decimal->whole.data[0] == '0'))
        return false;
    if (rl_skip_character(&reader, '.')) {
        decimal->fraction = rl_read_digits(&reader);
        if (!decimal->fraction.size)
            return false;
    }
    if (rl_skip_character(&reader, 'e') || rl_skip_character(&reader, 'E')) {
        bool negative = !rl_skip_character(&reader, '+') && rl_skip_character(&reader, '-');
        struct slice digits = rl_read_digits(&reader);
        if (!digits.size)
            return false;
        for (size_t i = 0; i < digits.size && decimal->exponent < LARGEST_EXPONENT; i++)
            decimal->exponent = decimal->exponent * 10 + (digits.data[i] - '0');
        if (negative)
            decimal->exponent = -decimal->exponent;
    }
    return reader.left == 0;
}

static uint8_t digit_at(const struct decimal *decimal, size_t index)
{
    return index < decimal->whole.size ? decimal->whole.data[index]
                                       : decimal->fraction.data[index - decimal->whole.size];
}

/* The digits from `first` up to `end`, with no zero at either end, times 10^exponent. */
struct significant {
    size_t first;
    size_t end;
    int64_t exponent;
};

static struct significant significant_digits(const struct decimal *decimal)
{
    size_t first = 0, end = decimal->whole.size + decimal->fraction.size;
    while (first < end && digit_at(decimal, first) == '0')
        first++;
    while (first < end && digit_at(decimal, end - 1) == '0')
        end--;
    int64_t exponent = decimal->exponent + (int64_t)decimal->whole.size - (int64_t)end;
    return (struct significant){first, end, first < end ? exponent : 0};
}

static bool append_digit(uint64_t *value, unsigned digit)
{
    return !__builtin_mul_overflow(*value, 10u, value) &&
           !__builtin_add_overflow(*value, digit, value);
}

enum integer_fit rl_decimal_to_integer(const struct decimal *decimal, uint64_t *magnitude)
{
    if (!decimal->fraction.size && !decimal->exponent && decimal->whole.size <= FITTING_DIGITS) {
        uint64_t value = 0;
        for (size_t i = 0; i < decimal->whole.size; i++)
            value = value * 10 + (decimal->whole.data[i] & 0xfu);
        *magnitude = value;
        return INTEGER_FITS;
    }
    struct significant digits = significant_digits(decimal);
    if (digits.exponent < 0)
        return INTEGER_HAS_FRACTION;
    *magnitude = 0;
    for (size_t i = digits.first; i < digits.end; i++)
        if (!append_digit(magnitude, digit_at(decimal, i) & 0xfu))
            return INTEGER_TOO_LARGE;
    for (int64_t i = 0; i < digits.exponent; i++)
        if (!append_digit(magnitude, 0))
            return INTEGER_TOO_LARGE;
    return INTEGER_FITS;
}

static double convert_text(const char *text, enum float_width width)
{
    return width == WIDTH_FLOAT ? strtof(text, NULL) : strtod(text, NULL);
}

static double convert(struct scaled number, enum float_width width)
{
    int64_t places = number.exponent < 0 ? -number.exponent : number.exponent;
    double digits = (double)number.digits;
    if (digits >= powers_of_ten[widths[width].safe_digits] || places > widths[width].exact_power) {
        char text[48];
        snprintf(text, sizeof text, "%" PRIu64 "e%" PRId64, number.digits, number.exponent);
        return convert_text(text, width);
    }
    /* Both operands are exact, so the result is the nearest. A double has so many more bits than a
     * float that rounding through it does no harm. */
    double value =
        number.exponent < 0 ? digits / powers_of_ten[places] : digits * powers_of_ten[places];
    return width == WIDTH_FLOAT ? (float)value : value;
}

static double convert_long(const struct decimal *decimal, struct significant digits,
                           enum float_width width)
{
    char text[DECIDING_DIGITS + 32];
    size_t count = digits.end - digits.first, size = 0;
    for (; size < count && size < DECIDING_DIGITS; size++)
        text[size] = (char)digit_at(decimal, digits.first + size);
    if (size < count)
        text[size++] = '1';
    snprintf(text + size, sizeof text - size, "e%" PRId64,
             digits.exponent + (int64_t)(count - size));
    return convert_text(text, width);
}

double rl_decimal_to_float(const struct decimal *decimal, enum float_width width)
{
    struct significant digits = significant_digits(decimal);
    struct scaled number = {0, digits.exponent};
    bool fits = true;
    for (size_t i = digits.first; i < digits.end && fits; i++)
        fits = append_digit(&number.digits, digit_at(decimal, i) & 0xfu);
    double value = fits ? convert(number, width) : convert_long(decimal, digits, width);
    return decimal->negative ? -value : value;
}

/* Amounts and measurements have few digits, and are found here without printing. */
static bool find_few_digits(double value, enum float_width width, struct scaled *number)
{
    int places = 0;
    double limit = powers_of_ten[widths[width].safe_digits] - 1;
    if (value >= limit)
        return false;
    while (places < widths[width].exact_power && value * powers_of_ten[places + 1] < limit)
        places++;
    *number = (struct scaled){(uint64_t)llround(value * powers_of_ten[places]), -places};
    return convert(*number, width) == value;
}

static struct scaled round_to_digits(double value, int count)
{
    char text[64];
    snprintf(text, sizeof text, "%.*e", count - 1, value);
    const char *mark = strrchr(text, 'e');
    struct scaled number = {0, strtol(mark + 1, NULL, 10) - (count - 1)};
    number.digits = (uint64_t)(text[0] - '0');
    for (const char *at = mark - (count - 1); at < mark; at++)
        number.digits = number.digits * 10 + (uint64_t)(*at - '0');
    return number;
}

/* It may end in zeros. */
static struct scaled find_shortest(double value, enum float_width width)
{
    struct scaled number;
    if (find_few_digits(value, width, &number))
        return number;
    int unused;
    bool is_power_of_two = frexp(value, &unused) == 0.5;
    int count = value < widths[width].least_normal ? 1 : widths[width].safe_digits;
    for (; count < widths[width].enough_digits; count++) {
        number = round_to_digits(value, count);
        if (convert(number, width) == value)
            return number;
        /* The gap above a power of two is twice the one below, so a farther decimal may do. */
        number.digits++;
        if (is_power_of_two && convert(number, width) == value)
            return number;
    }
    return round_to_digits(value, count);
}

static int count_digits(uint64_t value)
{
    int count = 1;
    while (value /= 10)
        count++;
    return count;
}

/* With a decimal point before the last `places` digits, if there are any. */
static void write_with_point(struct buffer *to, uint64_t digits, int places)
{
    int count = count_digits(digits);
    if (count <= places)
        count = places + 1;
    size_t size = (size_t)count + (places > 0);
    uint8_t *text = rl_buffer_extend(to, size);
    for (int place = 0; text && place < count; place++, digits /= 10) {
        if (place && place == places)
            text[--size] = '.';
        text[--size] = (uint8_t)('0' + digits % 10);
    }
}

void rl_float_write(struct buffer *to, double value, enum float_width width)
{
    if (signbit(value))
        rl_buffer_append_u8(to, '-');
    if (value == 0) {
        rl_buffer_append_u8(to, '0');
        return;
    }
    struct scaled number = find_shortest(fabs(value), width);
    for (; number.digits % 10 == 0; number.digits /= 10)
        number.exponent++;
    int count = count_digits(number.digits), exponent = (int)number.exponent;
    int point = count + exponent;
    if (point < LEAST_PLAIN_POINT || point > GREATEST_PLAIN_POINT) {
        write_with_point(to, number.digits, count - 1);
        rl_buffer_append_text(to, point > 0 ? "e+" : "e-");
        write_with_point(to, (uint64_t)abs(point - 1), 0);
        return;
    }
    write_with_point(to, number.digits, exponent < 0 ? -exponent : 0);
    for (; exponent > 0; exponent--)
        rl_buffer_append_u8(to, '0');
}
