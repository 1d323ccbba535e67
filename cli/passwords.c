/* Finding what may be a password in an argument, and hiding it. */
#include "cli/passwords.h"

#include <strings.h>

#define STARS "***"

/* A part of a word. It is empty if there is nothing to hide. */
struct stretch {
    size_t start;
    size_t end;
};

struct secret {
    struct secret *next;
    struct stretch hidden[2]; /* in order; the first is not empty */
    char word[];
};

/* They last as long as the process, and do not change once threads run. */
static struct secret *secrets;

/* Past "scheme://", "scheme:/" or "scheme//"; 0 if the word does not begin like that. */
static size_t skip_scheme(const char *word)
{
    size_t slash = strcspn(word, "/@");
    if (word[slash] != '/' || slash == 0 || word[slash - 1] == '.' ||
        (word[slash - 1] != ':' && word[slash + 1] != '/'))
        return 0;
    return slash + strspn(word + slash, "/");
}

/* Of user:password@host. The last @ ends it, since a password may hold any character unescaped. */
static struct stretch find_in_authority(const char *word)
{
    size_t start = skip_scheme(word);
    const char *colon = strchr(word + start, ':');
    const char *at = colon ? strrchr(colon, '@') : NULL;
    if (at)
        return (struct stretch){(size_t)(colon + 1 - word), (size_t)(at - word)};
    if (!colon || !start || strchr(word, '@') || word[start] == '[' ||
        (size_t)(colon - word) > start + strcspn(word + start, "/?"))
        return (struct stretch){0};
    /* What stands in a port's place and is no number is a password whose host was left out. */
    const char *after = colon + 1 + strspn(colon + 1, "0123456789");
    return strchr("/?,", *after) ? (struct stretch){0}
                                 : (struct stretch){(size_t)(colon + 1 - word), strlen(word)};
}

static bool is_harmless_key(const char *key)
{
    static const char *const known[] = {
        "host=",
        "hostaddr=",
        "port=",
        "user=",
        "dbname=",
        "sslmode=",
        "relive_schema=",
        "relive_lease_ms=",
        "application_name=",
        "connect_timeout=",
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strncmp(key, known[i], strlen(known[i])) == 0)
            return true;
    return false;
}

/* Where the value of a keyword like "password =" begins, or NULL. */
static const char *find_keyword(const char *word)
{
    static const char *const names[] = {"password", "passwd", "pwd"};
    for (const char *at = word; *at; at++) {
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            if (strncasecmp(at, names[i], strlen(names[i])) != 0)
                continue;
            const char *after = at + strlen(names[i]);
            after += strspn(after, " ");
            if (*after == '=')
                return after + 1;
        }
    }
    return NULL;
}

/* A key may be misspelt or escaped, and a value may hold an &. So all goes from the value of the
 * first key that is not known to be harmless. */
static struct stretch find_in_parameters(const char *word)
{
    const char *value = find_keyword(word);
    const char *mark = skip_scheme(word) ? strpbrk(word, "?&") : NULL;
    while (mark && is_harmless_key(mark + 1))
        mark = strpbrk(mark + 1, "?&");
    if (mark) {
        size_t key_size = strcspn(mark + 1, "=&");
        const char *unknown = mark + 1 + (mark[1 + key_size] == '=' ? key_size + 1 : 0);
        value = value && value < unknown ? value : unknown;
    }
    return value ? (struct stretch){(size_t)(value - word), strlen(word)} : (struct stretch){0};
}

static bool is_empty(struct stretch stretch)
{
    return stretch.start == stretch.end;
}

static bool find(const char *word, struct stretch hidden[2])
{
    struct stretch first = find_in_authority(word);
    struct stretch rest = find_in_parameters(word);
    if (is_empty(first) || (!is_empty(rest) && rest.start <= first.end)) {
        if (!is_empty(first) && first.start < rest.start)
            rest.start = first.start;
        first = rest;
        rest = (struct stretch){0};
    }
    hidden[0] = first;
    hidden[1] = rest;
    return !is_empty(first);
}

bool passwords_may_be_in(const char *word)
{
    struct stretch hidden[2];
    return find(word, hidden);
}

bool passwords_is_address(const char *word)
{
    if (*word == '.' || *word == '/')
        return false;
    size_t start = skip_scheme(word);
    /* "folder//file" is a path, unless more speaks for an address. */
    if (start &&
        (memchr(word, ':', start) || strncasecmp(word, "postgres", strlen("postgres")) == 0))
        return true;
    return find_keyword(word) ||
           (passwords_may_be_in(word) && (start || strcspn(word, ":") < strcspn(word, "/")));
}

bool passwords_take(char **arguments)
{
    for (; *arguments; arguments++) {
        char *word = *arguments;
        /* The value of --flag=value. */
        size_t lead = word[0] == '-' ? strcspn(word, "=:") : 0;
        lead = word[lead] == '=' && find_keyword(word) != word + lead + 1 ? lead + 1 : 0;
        struct stretch hidden[2];
        if (!find(word + lead, hidden))
            continue;
        size_t size = strlen(word) + 1;
        struct secret *secret =
            rl_allocate_zeroed(rl_system_allocator(), 1, sizeof *secret + 2 * size);
        if (!secret)
            return false;
        *secret = (struct secret){secrets, {hidden[0], hidden[1]}};
        memcpy(secret->word, word + lead, size - lead);
        *arguments = memcpy(secret->word + size, word, size);
        secrets = secret;
        for (size_t i = 0; i < COUNT_OF(hidden); i++)
            memset(word + lead + hidden[i].start, '*', hidden[i].end - hidden[i].start);
    }
    return true;
}

/* How much of the word the text begins with; 0 unless that reaches into what is hidden. */
static size_t count_repeated(const struct secret *secret, const char *text)
{
    size_t size = 0;
    while (text[size] && text[size] == secret->word[size])
        size++;
    return size > secret->hidden[0].start ? size : 0;
}

static void append_starred(struct buffer *to, const struct secret *secret, size_t size)
{
    size_t done = 0;
    for (const struct stretch *part = secret->hidden;
         part < secret->hidden + COUNT_OF(secret->hidden); part++) {
        if (is_empty(*part) || part->start >= size)
            break;
        rl_buffer_append(to, secret->word + done, part->start - done);
        rl_buffer_append_text(to, STARS);
        done = part->end < size ? part->end : size;
    }
    rl_buffer_append(to, secret->word + done, size - done);
}

void passwords_hide(struct buffer *to, const char *text)
{
    while (*text) {
        const struct secret *best = NULL;
        size_t size = 0;
        for (const struct secret *secret = secrets; secret; secret = secret->next) {
            size_t repeated = count_repeated(secret, text);
            best = repeated > size ? secret : best;
            size = repeated > size ? repeated : size;
        }
        if (best)
            append_starred(to, best, size);
        else
            rl_buffer_append_u8(to, (uint8_t)*text);
        text += best ? size : 1;
    }
}
