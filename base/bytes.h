/* Byte-wise codecs for stored numbers, and a reader that cannot overrun. A tool header. */
#ifndef RELIVE_BASE_BYTES_H
#define RELIVE_BASE_BYTES_H

#include "base/tool.h"

#include <endian.h>
#include <string.h>

/* Borrowed bytes. */
struct slice {
    const uint8_t *data;
    size_t size;
};

static inline struct slice rl_slice(const void *data, size_t size)
{
    return (struct slice){data, size};
}

static inline struct slice rl_slice_of(const char *text)
{
    return rl_slice(text, strlen(text));
}

/* Empty for NULL. */
static inline struct slice rl_slice_with_nul(const char *text)
{
    return rl_slice(text, text ? strlen(text) + 1 : 0);
}

static inline bool rl_slice_equal(struct slice a, struct slice b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline uint64_t rl_word_at(const uint8_t *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

/* These two are for names, which are too short to repay a call of the C library. They go by words,
 * the last of which overlaps the one before. */

static inline bool rl_short_equal(struct slice a, struct slice b)
{
    if (a.size != b.size || a.size < sizeof(uint64_t))
        return rl_slice_equal(a, b);
    /* Names mostly start alike, so their ends tell them apart soonest. */
    for (size_t end = a.size; end > sizeof(uint64_t); end -= sizeof(uint64_t))
        if (rl_word_at(a.data + end - sizeof(uint64_t)) !=
            rl_word_at(b.data + end - sizeof(uint64_t)))
            return false;
    return rl_word_at(a.data) == rl_word_at(b.data);
}

static inline bool rl_word_has_nul(uint64_t word)
{
    return (word - UINT64_C(0x0101010101010101)) & ~word & UINT64_C(0x8080808080808080);
}

static inline bool rl_short_has_nul(struct slice bytes)
{
    if (bytes.size < sizeof(uint64_t))
        return bytes.size && memchr(bytes.data, 0, bytes.size);
    for (size_t end = bytes.size; end > sizeof(uint64_t); end -= sizeof(uint64_t))
        if (rl_word_has_nul(rl_word_at(bytes.data + end - sizeof(uint64_t))))
            return true;
    return rl_word_has_nul(rl_word_at(bytes.data));
}

/* Copies, also from an empty slice with no data, and returns the end of the copy. */
static inline uint8_t *rl_put_slice(uint8_t *to, struct slice bytes)
{
    if (bytes.size)
        memcpy(to, bytes.data, bytes.size);
    return to + bytes.size;
}

/* For a few cache lines of a size known when compiling. GCC would clear them with a string
 * instruction, which takes longer to start than these stores take to finish. */
static inline void rl_zero(void *memory, size_t size)
{
    enum {
        PIECE = 64
    };
#pragma GCC unroll 8
    for (size_t done = 0; done < size; done += PIECE)
        memset((uint8_t *)memory + done, 0, size - done < PIECE ? size - done : PIECE);
}

/* Fixed-width numbers are big-endian, so that keys sort, and may stand at any alignment. */

static inline void rl_put_u32(uint8_t *to, uint32_t value)
{
    value = htobe32(value);
    memcpy(to, &value, sizeof value);
}

static inline void rl_put_u64(uint8_t *to, uint64_t value)
{
    value = htobe64(value);
    memcpy(to, &value, sizeof value);
}

static inline uint32_t rl_get_u32(const uint8_t *from)
{
    uint32_t value;
    memcpy(&value, from, sizeof value);
    return be32toh(value);
}

static inline uint64_t rl_get_u64(const uint8_t *from)
{
    uint64_t value;
    memcpy(&value, from, sizeof value);
    return be64toh(value);
}

/* Varints are protobuf's: seven bits a byte, lowest first. */

enum {
    VARINT_MAX_BYTES = 10
};

static inline size_t rl_varint_size(uint64_t value)
{
    return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}

/* Returns the end of what it wrote. */
static inline uint8_t *rl_put_varint(uint8_t *to, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *to++ = (uint8_t)(value | 0x80);
    *to++ = (uint8_t)value;
    return to;
}

/* After a read past the end, `failed` stays set and every read gives zero: check it once. */
struct reader {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct reader rl_reader(struct slice bytes)
{
    return (struct reader){bytes.data, bytes.size, false};
}

static ALWAYS_INLINE struct slice rl_read_bytes(struct reader *reader, uint64_t size)
{
    if (size > reader->left) {
        reader->failed = true;
        reader->left = 0;
        return rl_slice(NULL, 0);
    }
    struct slice bytes = {reader->at, (size_t)size};
    if (size) {
        reader->at += size;
        reader->left -= bytes.size;
    }
    return bytes;
}

static ALWAYS_INLINE uint8_t rl_read_u8(struct reader *reader)
{
    struct slice bytes = rl_read_bytes(reader, 1);
    return bytes.size ? bytes.data[0] : 0;
}

static inline uint32_t rl_read_u32(struct reader *reader)
{
    struct slice bytes = rl_read_bytes(reader, 4);
    return bytes.size ? rl_get_u32(bytes.data) : 0;
}

static inline uint64_t rl_read_u64(struct reader *reader)
{
    struct slice bytes = rl_read_bytes(reader, 8);
    return bytes.size ? rl_get_u64(bytes.data) : 0;
}

static ALWAYS_INLINE uint64_t rl_read_varint(struct reader *reader)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && reader->left; shift += 7) {
        uint8_t byte = *reader->at++;
        reader->left--;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    reader->failed = true;
    reader->left = 0;
    return 0;
}

/* A varint, then that many bytes. */
static ALWAYS_INLINE struct slice rl_read_sized(struct reader *reader)
{
    return rl_read_bytes(reader, rl_read_varint(reader));
}

/* What rl_slice_with_nul gave, behind its size. */
static inline const char *rl_read_text(struct reader *reader)
{
    struct slice text = rl_read_sized(reader);
    if (text.size && text.data[text.size - 1] != 0)
        reader->failed = true;
    return text.size ? (const char *)text.data : NULL;
}

#endif
