/* Compressing and checksumming a snapshot, and the way back. */
#include "snapshot/content.h"

#include "base/error.h"
#include "base/hash.h"

#include <relive/limits.h>

#define ZSTD_STATIC_LINKING_ONLY /* for contexts that use the host's allocator */
#include <zstd.h>
#include <zstd_errors.h>

enum {
    CONTENT_VERSION = 1,
    CHECKSUM_BYTES = 8,
    HEADER_BYTES = CHECKSUM_BYTES + 1 + 1 + 8 + 4,
    COMPRESSION_LEVEL = 1,
    /* Below this zstd saves next to nothing, and setting it up would be most of a recovery. */
    SMALLEST_COMPRESSED_BYTES = 256,
    /* A zstd block takes at least 4 bytes and gives at most 128 KB. */
    HIGHEST_RATIO = 32 * 1024,
};

enum codec {
    CODEC_NONE = 0,
    CODEC_ZSTD = 1,
};

/* A payload's stored form has its encoding and type in front. */
#define MAX_STATE_BYTES (RELIVE_MAX_SNAPSHOT_BYTES + RELIVE_MAX_TYPE_BYTES + VARINT_MAX_BYTES + 2)

static uint64_t checksum_of(struct slice covered, struct slice name, uint64_t seq)
{
    return rl_hash(covered, rl_hash(name, seq));
}

static ZSTD_customMem memory_for_zstd(const struct allocator *allocator)
{
    return (ZSTD_customMem){allocator->allocate, allocator->release, allocator->context};
}

void rl_snapshot_encoder_free(struct snapshot_encoder *encoder)
{
    ZSTD_freeCCtx(encoder->compressor);
    encoder->compressor = NULL;
}

/* `to` has room for the state as it is. `size` gets 0 if compressing does not make it smaller. */
static relive_status compress(struct snapshot_encoder *encoder, struct slice state, uint8_t *to,
                              size_t *size, relive_error *error)
{
    *size = 0;
    if (state.size < SMALLEST_COMPRESSED_BYTES)
        return RELIVE_OK;
    if (!encoder->compressor) {
        encoder->compressor = ZSTD_createCCtx_advanced(memory_for_zstd(&encoder->allocator));
        if (!encoder->compressor)
            return rl_no_memory(error);
        ZSTD_CCtx_setParameter(encoder->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    }
    size_t result = ZSTD_compress2(encoder->compressor, to, state.size - 1, state.data, state.size);
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation) {
        rl_snapshot_encoder_free(encoder);
        return rl_no_memory(error);
    }
    if (!ZSTD_isError(result))
        *size = result;
    return RELIVE_OK;
}

relive_status rl_snapshot_encode(struct snapshot_encoder *encoder, struct slice name, uint64_t seq,
                                 const struct snapshot_content *content, struct buffer *to,
                                 relive_error *error)
{
    struct slice state = content->state;
    if (state.size > MAX_STATE_BYTES)
        return rl_fail(error, RELIVE_INVALID, "the state takes %zu bytes, and the limit is %zu",
                       state.size, RELIVE_MAX_SNAPSHOT_BYTES);
    uint8_t *header = rl_buffer_reserve(to, HEADER_BYTES + state.size);
    if (!header)
        return rl_no_memory(error);
    size_t compressed;
    relive_status status = compress(encoder, state, header + HEADER_BYTES, &compressed, error);
    if (status != RELIVE_OK)
        return status;
    if (!compressed)
        rl_put_slice(header + HEADER_BYTES, state);
    size_t size = HEADER_BYTES + (compressed ? compressed : state.size);

    uint8_t *covered = header + CHECKSUM_BYTES;
    covered[0] = CONTENT_VERSION;
    covered[1] = compressed ? CODEC_ZSTD : CODEC_NONE;
    rl_put_u64(covered + 2, (uint64_t)content->latest_time);
    rl_put_u32(covered + 10, (uint32_t)state.size);
    rl_put_u64(header, checksum_of(rl_slice(covered, size - CHECKSUM_BYTES), name, seq));
    to->size += size;
    return RELIVE_OK;
}

static relive_status decompress(struct slice body, size_t size, struct buffer *to,
                                relive_error *error)
{
    if (size > MAX_STATE_BYTES || size / HIGHEST_RATIO > body.size ||
        ZSTD_getFrameContentSize(body.data, body.size) != size)
        return rl_fail(error, RELIVE_DAMAGED, "its declared size of %zu bytes is wrong", size);
    rl_buffer_clear(to);
    uint8_t *room = rl_buffer_extend(to, size);
    ZSTD_DCtx *decompressor =
        room ? ZSTD_createDCtx_advanced(memory_for_zstd(to->allocator)) : NULL;
    if (!decompressor)
        return rl_no_memory(error);
    size_t result = ZSTD_decompressDCtx(decompressor, room, size, body.data, body.size);
    ZSTD_freeDCtx(decompressor);
    if (result != size)
        return rl_fail(error, RELIVE_DAMAGED, "it does not decompress: %s",
                       ZSTD_isError(result) ? ZSTD_getErrorName(result) : "it ends early");
    return RELIVE_OK;
}

relive_status rl_snapshot_decode(struct slice bytes, struct slice name, uint64_t seq,
                                 struct buffer *scratch, struct snapshot_content *content,
                                 relive_error *error)
{
    struct reader reader = rl_reader(bytes);
    uint64_t checksum = rl_read_u64(&reader);
    if (!reader.left || checksum != checksum_of(rl_slice(reader.at, reader.left), name, seq))
        return rl_fail(error, RELIVE_DAMAGED, "its content fails its checksum");
    unsigned version = rl_read_u8(&reader);
    if (version > CONTENT_VERSION)
        return rl_fail_newer(error, "its encoding", version, CONTENT_VERSION);
    unsigned codec = rl_read_u8(&reader);
    content->latest_time = (int64_t)rl_read_u64(&reader);
    size_t size = rl_read_u32(&reader);
    content->state = rl_slice(reader.at, reader.left);
    if (reader.failed || version == 0 || codec > CODEC_ZSTD ||
        (codec == CODEC_NONE && size != reader.left))
        return rl_fail(error, RELIVE_DAMAGED, "its header makes no sense");
    if (codec == CODEC_NONE)
        return RELIVE_OK;
    relive_status status = decompress(content->state, size, scratch, error);
    content->state = rl_buffer_slice(scratch);
    return status;
}
