/* From a project's name to its package, and to the names that protoc-c makes of that.
 *
 * The package is all that a name changes. In C it never stands alone, but before two underscores,
 * so no name can clash with a keyword, a message or a target of the build. */
#include "cli/starter.h"

#include <ctype.h>
#include <strings.h>

#define OWN_PACKAGE "theatre" /* that of the files as they are */

static bool is_separator(uint8_t letter)
{
    return letter == '-' || letter == '_' || letter == '.' || letter == ' ';
}

const char *starter_package(struct slice name, char package[STARTER_PACKAGE_BYTES])
{
    if (!name.size || !isalpha(name.data[0]))
        return "a name begins with a letter from A to Z";
    if (name.size > STARTER_MAX_NAME_BYTES)
        return "a name has at most 64 bytes";
    size_t size = 0;
    for (size_t i = 0; i < name.size; i++) {
        uint8_t letter = name.data[i];
        if (is_separator(letter))
            continue;
        if (!isalnum(letter))
            return "a name holds only letters from A to Z, digits, spaces, '-', '_' and '.'";
        if (i && (is_separator(name.data[i - 1]) || (islower(name.data[i - 1]) && isupper(letter))))
            package[size++] = '_';
        package[size++] = (char)tolower(letter);
    }
    package[size] = '\0';
    return strcmp(package, "relive") == 0 ? "the package 'relive' is the library's own" : NULL;
}

/* As my_shop, MyShop or MY_SHOP, by whether `model` is theatre, Theatre or THEATRE. */
static void write_package(struct buffer *to, const unsigned char *model, const char *package)
{
    bool is_upper = isupper(model[1]);
    bool is_camel = isupper(model[0]) && !is_upper;
    for (const char *at = package; *at; at++) {
        bool is_capital = is_upper || (is_camel && (at == package || at[-1] == '_'));
        if (*at != '_' || !is_camel)
            rl_buffer_append_u8(to, (uint8_t)(is_capital ? toupper(*at) : *at));
    }
}

void starter_write(struct buffer *to, const struct starter_file *file, const char *package)
{
    for (const unsigned char *at = file->text; *at;) {
        if (strncasecmp((const char *)at, OWN_PACKAGE, strlen(OWN_PACKAGE)) == 0) {
            write_package(to, at, package);
            at += strlen(OWN_PACKAGE);
        } else {
            rl_buffer_append_u8(to, *at++);
        }
    }
}
