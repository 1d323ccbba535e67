/* Parsing a store's URL. What is shown of it is put together from parts that hold no secret, and a
 * URL in which a piece of a password could pass for such a part is refused. */
#include "journal/postgres/address.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"
#include "base/url.h"

#include <ctype.h>

#define SCHEME "postgresql://"
#define DEFAULT_SCHEMA "relive"
#define ENCODE_ADVICE "write @ / ? & = % in a name or password as %40 %2F %3F %26 %3D %25"

enum {
    DEFAULT_LEASE_MS = 5000,
    DEFAULT_TIMEOUT_MS = 30000,
    SHORTEST_MS = 100,
    LONGEST_MS = 24 * 60 * 60 * 1000,
};

static bool starts_with(struct slice text, const char *start)
{
    return text.size >= strlen(start) && memcmp(text.data, start, strlen(start)) == 0;
}

bool rl_pg_address_set_schema(struct pg_address *address, struct slice name)
{
    /* In a search path, "$user" stands for another name even when it is quoted. */
    if (!name.size || name.size > PG_MAX_NAME_BYTES || memchr(name.data, '\0', name.size) ||
        !rl_utf8_is_valid(name) || starts_with(name, "pg_") ||
        rl_slice_equal(name, rl_slice_of("$user")))
        return false;
    char *quoted = address->quoted_schema;
    *quoted++ = '"';
    for (size_t i = 0; i < name.size; i++) {
        if (name.data[i] == '"')
            *quoted++ = '"';
        *quoted++ = (char)name.data[i];
    }
    memcpy(quoted, "\"", 2);
    memmove(address->schema, name.data, name.size);
    address->schema[name.size] = '\0';
    return true;
}

const char *rl_pg_address_option(const struct pg_address *address, const char *keyword)
{
    for (const PQconninfoOption *option = address->options; option->keyword; option++)
        if (strcmp(option->keyword, keyword) == 0)
            return option->val;
    return NULL;
}

/* ---- Our own parameters ---- */

static int hex_value(uint8_t digit)
{
    return !isxdigit(digit) ? -1 : isdigit(digit) ? digit - '0' : tolower(digit) - 'a' + 10;
}

static relive_status take_schema(struct pg_address *address, struct reader value,
                                 relive_error *error)
{
    uint8_t name[PG_MAX_NAME_BYTES];
    size_t size = 0;
    while (value.left && size < sizeof name) {
        int byte = rl_read_u8(&value);
        if (byte == '%') {
            int high = hex_value(rl_read_u8(&value)), low = hex_value(rl_read_u8(&value));
            byte = high < 0 || low < 0 ? '\0' : high * 16 + low;
        }
        name[size++] = (uint8_t)byte;
    }
    if (value.left || !rl_pg_address_set_schema(address, rl_slice(name, size)))
        return rl_fail(error, RELIVE_INVALID,
                       "relive_schema must be 1 to %d bytes of UTF-8, with %% written as %%25, and "
                       "neither be $user nor begin with pg_",
                       PG_MAX_NAME_BYTES);
    return RELIVE_OK;
}

static relive_status take_milliseconds(const char *key, struct reader value, uint32_t *taken,
                                       relive_error *error)
{
    struct slice digits = rl_read_digits(&value);
    uint64_t number = 0;
    for (size_t i = 0; i < digits.size && number <= LONGEST_MS; i++)
        number = number * 10 + (digits.data[i] - '0');
    if (value.left || number < SHORTEST_MS || number > LONGEST_MS)
        return rl_fail(error, RELIVE_INVALID, "%s must be a whole number from %d to %d", key,
                       SHORTEST_MS, LONGEST_MS);
    *taken = (uint32_t)number;
    return RELIVE_OK;
}

static bool skip_key(struct reader *parameter, const char *key)
{
    struct reader rest = *parameter;
    if (!rl_slice_equal(rl_read_bytes(&rest, strlen(key)), rl_slice_of(key)) ||
        !rl_skip_character(&rest, '='))
        return false;
    *parameter = rest;
    return true;
}

/* ---- libpq's part ---- */

/* libpq's own message is dropped, since it quotes the URL. */
static relive_status parse_so_far(struct pg_address *address, struct buffer *url)
{
    rl_buffer_append_u8(url, '\0');
    if (url->failed)
        return RELIVE_NO_MEMORY;
    url->size--;
    char *message = NULL;
    PQconninfoFree(address->options);
    address->options = PQconninfoParse((const char *)url->data, &message);
    relive_status status = address->options ? RELIVE_OK
                           : message        ? RELIVE_INVALID
                                            : RELIVE_NO_MEMORY;
    PQfreemem(message);
    return status;
}

static relive_status take_parameter(struct pg_address *address, struct slice parameter,
                                    unsigned number, struct buffer *url, relive_error *error)
{
    struct reader value = rl_reader(parameter);
    if (skip_key(&value, "relive_schema"))
        return take_schema(address, value, error);
    if (skip_key(&value, "relive_lease_ms"))
        return take_milliseconds("relive_lease_ms", value, &address->lease_ms, error);
    if (skip_key(&value, "relive_timeout_ms"))
        return take_milliseconds("relive_timeout_ms", value, &address->timeout_ms, error);
    rl_buffer_append_u8(url, memchr(url->data, '?', url->size) ? '&' : '?');
    rl_buffer_append(url, parameter.data, parameter.size);
    relive_status status = parse_so_far(address, url);
    if (status == RELIVE_INVALID)
        return rl_fail(error, status,
                       "its parameter number %u is malformed, or is none of libpq's, "
                       "relive_schema, relive_lease_ms and relive_timeout_ms; %s",
                       number, ENCODE_ADVICE);
    return status == RELIVE_OK ? status : rl_no_memory(error);
}

/* Whether libpq would take an @ for the end of the password when it may not be, or the reverse. */
static bool has_stray_at_sign(const char *rest)
{
    const char *host = rest + strcspn(rest, "@/?");
    host = *host == '@' ? host + 1 : rest;
    const char *at = strchr(host, '@'), *query = strchr(host, '?'), *path = strchr(host, '/');
    return at && !(path && query && path < query && query < at);
}

static relive_status take_parts(struct pg_address *address, const char *rest, struct buffer *url,
                                relive_error *error)
{
    if (has_stray_at_sign(rest))
        return rl_fail(error, RELIVE_INVALID, "it has an @ that ends no user name or password; %s",
                       ENCODE_ADVICE);
    size_t size = strcspn(rest, "?");
    rl_buffer_append_text(url, SCHEME);
    rl_buffer_append(url, rest, size);
    relive_status status = parse_so_far(address, url);
    if (status == RELIVE_INVALID)
        return rl_fail(error, status,
                       "it is not of the form %suser:password@host:port/database; %s", SCHEME,
                       ENCODE_ADVICE);
    if (status != RELIVE_OK)
        return rl_no_memory(error);
    for (unsigned number = 1; status == RELIVE_OK && rest[size] && rest[size + 1]; number++) {
        rest += size + 1;
        size = strcspn(rest, "&");
        status = take_parameter(address, rl_slice(rest, size), number, url, error);
    }
    const char *port = status == RELIVE_OK ? rl_pg_address_option(address, "port") : NULL;
    if (port && port[strspn(port, "0123456789,")])
        return rl_fail(error, RELIVE_INVALID, "its port is not a number; %s", ENCODE_ADVICE);
    return status;
}

/* ---- What is shown ---- */

/* After a slip such as an & for the ?, a password is part of a name, which the server repeats. */
static relive_status check_names(const struct pg_address *address, relive_error *error)
{
    static const char *const keywords[] = {"user", "host", "hostaddr", "dbname", "service"};
    const char *suspect = rl_may_hold_password(address->schema) ? "relive_schema" : NULL;
    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        const char *name = rl_pg_address_option(address, keywords[i]);
        suspect = name && rl_may_hold_password(name) ? keywords[i] : suspect;
    }
    if (suspect)
        return rl_fail(error, RELIVE_INVALID,
                       "its %s holds a password or another URL; put ? before the first parameter "
                       "and & before each other",
                       suspect);
    return RELIVE_OK;
}

static void append_encoded(struct buffer *to, const char *text, const char *kept)
{
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        if ((*at < 0x80 && isalnum(*at)) || strchr("-._~", *at) || strchr(kept, *at))
            rl_buffer_append_u8(to, *at);
        else
            rl_buffer_printf(to, "%%%02X", *at);
    }
}

static void append_parameter(struct buffer *to, const char *key, const char *value)
{
    if (!value || to->failed)
        return;
    rl_buffer_printf(to, "%c%s=", memchr(to->data, '?', to->size) ? '&' : '?', key);
    append_encoded(to, value, "/,:");
}

static char *show(const struct pg_address *address)
{
    const char *user = rl_pg_address_option(address, "user");
    const char *host = rl_pg_address_option(address, "host");
    const char *port = rl_pg_address_option(address, "port");
    const char *database = rl_pg_address_option(address, "dbname");
    bool is_plain = host && !strpbrk(host, "/,:@") && !(port && strchr(port, ','));
    struct buffer text = rl_buffer(address->allocator);
    rl_buffer_append_text(&text, SCHEME);
    append_encoded(&text, user ? user : "", "");
    rl_buffer_append_text(&text, user ? "@" : "");
    append_encoded(&text, is_plain ? host : "", "");
    if (is_plain && port)
        rl_buffer_printf(&text, ":%s", port);
    rl_buffer_append_u8(&text, '/');
    append_encoded(&text, database ? database : "", "");
    append_parameter(&text, "host", is_plain ? NULL : host);
    append_parameter(&text, "hostaddr", rl_pg_address_option(address, "hostaddr"));
    append_parameter(&text, "port", is_plain ? NULL : port);
    append_parameter(&text, "service", rl_pg_address_option(address, "service"));
    append_parameter(&text, "relive_schema",
                     strcmp(address->schema, DEFAULT_SCHEMA) == 0 ? NULL : address->schema);
    rl_buffer_append_u8(&text, '\0');
    if (text.failed)
        rl_buffer_free(&text);
    return (char *)text.data;
}

relive_status rl_pg_address_parse(const struct allocator *allocator, const char *url,
                                  struct pg_address **address, relive_error *error)
{
    const char *scheme_end = strstr(url, "://");
    if (!scheme_end)
        return rl_fail(error, RELIVE_INVALID, "the store's URL does not begin with " SCHEME);
    struct pg_address *parsed = rl_allocate(allocator, sizeof *parsed);
    if (!parsed)
        return rl_no_memory(error);
    *parsed = (struct pg_address){
        .allocator = allocator, .lease_ms = DEFAULT_LEASE_MS, .timeout_ms = DEFAULT_TIMEOUT_MS};
    rl_pg_address_set_schema(parsed, rl_slice_of(DEFAULT_SCHEMA));
    struct buffer for_libpq = rl_buffer(allocator);
    relive_status status = take_parts(parsed, scheme_end + strlen("://"), &for_libpq, error);
    rl_buffer_free(&for_libpq);
    if (status == RELIVE_OK)
        status = check_names(parsed, error);
    if (status == RELIVE_OK) {
        parsed->shown = show(parsed);
        status = parsed->shown ? RELIVE_OK : rl_no_memory(error);
    }
    if (status != RELIVE_OK) {
        rl_pg_address_free(parsed);
        return rl_context(error, status, "the store's PostgreSQL URL");
    }
    *address = parsed;
    return RELIVE_OK;
}

void rl_pg_address_free(struct pg_address *address)
{
    if (!address)
        return;
    PQconninfoFree(address->options);
    rl_release(address->allocator, address->shown);
    rl_release(address->allocator, address);
}
