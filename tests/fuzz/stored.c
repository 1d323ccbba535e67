/* The targets for what LMDB holds: blocks and sealed ranges, the index, and snapshots.
 *
 * The input is a byte that selects an item of the sample store, and the value to put in its place.
 * Every checksum and link is then made to fit, so that the parsers behind them are reached. */
#include "base/hash.h"
#include "journal/journal.h"
#include "journal/lmdb/range.h"
#include "journal/lmdb/state.h"
#include "runtime/system.h"
#include "tests/fuzz/sample.h"
#include "tests/support/support.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

enum {
    MOST_ITEMS = 64,
    SALVAGE_ONE_IN = 4,
    /* In the sample's pack, which has one chunk. */
    END_AT = BLOCK_HEADER_BYTES + PACK_HEADER_BYTES + 4,
    CODEC_AT = END_AT + 4 + CHECKSUM_BYTES,
};

struct place {
    enum table_id table;
    struct item item;
};

static const char *const file_names[] = {"CURRENT", "gen-000002/data.mdb", "gen-000002/ring"};

/* The sample store, read once. */
static struct {
    struct buffer files[COUNT_OF(file_names)];
    struct arena arena;
    struct place places[MOST_ITEMS]; /* by table, and then by key */
    size_t count;
    struct state state;
} sample;

static const char *path_of(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", sample_store(), name);
    return path;
}

static void open_tables(struct database *database)
{
    *database = (struct database){0};
    require_ok(
        rl_database_open(database, path_of("gen-000002/"), DATABASE_WRITE, 1 << 20, &last_error));
    require_ok(rl_database_open_tables(database, false, &last_error));
}

static struct slice keep(MDB_val bytes)
{
    return rl_slice(rl_arena_copy_text(&sample.arena, bytes.mv_data, bytes.mv_size), bytes.mv_size);
}

static void load_sample(void)
{
    if (sample.count)
        return;
    sample.arena = rl_arena(rl_system_allocator());
    for (size_t i = 0; i < COUNT_OF(file_names); i++) {
        sample.files[i] = rl_buffer(rl_system_allocator());
        read_file(path_of(file_names[i]), &sample.files[i]);
    }
    struct database database;
    MDB_txn *transaction;
    open_tables(&database);
    require_ok(rl_database_begin_read(&database, false, &transaction, &last_error));
    for (enum table_id table = 0; table < TABLE_COUNT; table++) {
        MDB_cursor *cursor;
        require(mdb_cursor_open(transaction, database.tables[table], &cursor) == 0);
        for (MDB_val key, value; mdb_cursor_get(cursor, &key, &value, MDB_NEXT) == 0;) {
            require(sample.count < MOST_ITEMS);
            sample.places[sample.count++] = (struct place){table, {keep(key), keep(value)}};
        }
        mdb_cursor_close(cursor);
    }
    mdb_txn_abort(transaction);
    rl_database_close(&database);
    require(rl_state_parse(&sample.places[0].item, &sample.state));
}

/* Puts the files back as they were, whatever generation the last input led to. */
static void restore_sample(void)
{
    static const char *const later[] = {"gen-000003/data.mdb", "gen-000003/lock.mdb",
                                        "gen-000003/ring", "gen-000003", "gen-000002/lock.mdb"};
    for (size_t i = 0; i < COUNT_OF(later); i++)
        remove(path_of(later[i]));
    mkdir(path_of("gen-000002"), 0700);
    for (size_t i = 0; i < COUNT_OF(file_names); i++)
        write_file(path_of(file_names[i]), rl_buffer_slice(&sample.files[i]));
}

/* ---- Making checksums fit ---- */

static void seal_chunks(uint8_t *payload, size_t size, uint64_t last)
{
    struct reader offsets = rl_reader(rl_slice(payload, size));
    rl_read_u32(&offsets);
    uint32_t count = rl_read_u32(&offsets);
    size_t start = rl_read_u32(&offsets);
    for (uint32_t chunk = 0; chunk < count && !offsets.failed; chunk++) {
        size_t end = rl_read_u32(&offsets);
        struct range_key key;
        if (start + CHECKSUM_BYTES <= end && end <= size)
            rl_item_seal(rl_range_key(&key, last, chunk), payload + start, end - start);
        start = end;
    }
}

/* Gives its checksum. A block of the log is linked to `previous`. */
static uint64_t seal_block(const struct place *place, uint8_t *value, uint64_t previous)
{
    size_t size = place->item.value.size;
    if (size < BLOCK_HEADER_BYTES)
        return previous;
    struct block block = rl_block_parse(value);
    block.payload.size = size - BLOCK_HEADER_BYTES;
    if (place->table == TABLE_LOG)
        block.previous = previous;
    else if (block.codec == BLOCK_PACK)
        seal_chunks(value + BLOCK_HEADER_BYTES, block.payload.size, block.last);
    return rl_block_seal(value, sample.state.chain.store_id, &block);
}

/* The two checksums of a snapshot that is all in this chunk. */
static void seal_snapshot(uint8_t *value, size_t size)
{
    struct reader chunk = rl_reader(rl_slice(value, size));
    rl_read_bytes(&chunk, CHECKSUM_BYTES + 4);
    struct slice name = rl_read_sized(&chunk);
    uint64_t seq = rl_read_varint(&chunk);
    rl_read_varint(&chunk);
    rl_read_u64(&chunk);
    for (int i = 0; i < 3; i++)
        rl_read_varint(&chunk);
    uint8_t *hash = value + size - chunk.left;
    rl_read_u64(&chunk);
    rl_read_varint(&chunk);
    struct slice content = rl_slice(chunk.at, chunk.left);
    rl_read_u64(&chunk);
    if (chunk.failed)
        return;
    rl_put_u64(value + size - content.size,
               rl_hash(rl_slice(chunk.at, chunk.left), rl_hash(name, seq)));
    rl_put_u64(hash, rl_hash(content, 0));
}

struct change {
    const struct database *database;
    const struct place *place;
    struct slice value;
};

static bool holds(const struct place *place, enum block_codec codec)
{
    return place->table == TABLE_SEALED && rl_block_parse(place->item.value.data).codec == codec;
}

static int put_change(void *context, MDB_txn *transaction)
{
    const struct change *change = context;
    struct state state = sample.state;
    uint64_t previous = 0;
    for (const struct place *at = sample.places; at < sample.places + sample.count; at++) {
        /* A description's dictionary is read only for a chunk that asks for it. */
        bool asks = holds(change->place, BLOCK_RANGE) && holds(at, BLOCK_PACK);
        if (at != change->place && at->table != TABLE_LOG && !asks)
            continue;
        if (at->table == TABLE_LOG && !previous)
            previous = rl_block_parse(at->item.value.data).previous;
        struct place place = *at;
        struct slice *given = &place.item.value;
        *given = at == change->place ? change->value : *given;
        uint8_t *value = (uint8_t *)rl_arena_copy_text(&scratch, given->data, given->size);
        if (asks)
            value[CODEC_AT] = CHUNK_ZSTD_DICTIONARY;
        if (at->table == TABLE_SNAPSHOTS)
            seal_snapshot(value, given->size);
        if (at->table == TABLE_LOG)
            state.chain.checksum = previous = seal_block(&place, value, previous);
        else if (at->table == TABLE_SEALED)
            seal_block(&place, value, 0);
        else if (given->size >= CHECKSUM_BYTES)
            rl_item_seal(at->item.key, value, given->size);
        require(rl_database_put(change->database, transaction, at->table, at->item.key,
                                rl_slice(value, given->size), 0) == 0);
    }
    return rl_state_put(change->database, transaction, &state);
}

/* ---- The targets ---- */

/* Of the items in the tables `first` to `last`; NULL past their end. */
static const struct place *place_at(enum table_id first, enum table_id last, size_t index)
{
    load_sample();
    for (const struct place *at = sample.places; at < sample.places + sample.count; at++)
        if (at->table >= first && at->table <= last && index-- == 0)
            return at;
    return NULL;
}

/* The same pack of one chunk without compression, so that mutations reach its records. */
static struct slice plain_pack(struct slice pack)
{
    require(pack.size > CODEC_AT);
    struct reader chunk = rl_reader(pack);
    struct buffer *plain = scratch_buffer();
    rl_buffer_append(plain, rl_read_bytes(&chunk, CODEC_AT).data, CODEC_AT);
    require(rl_get_u32(pack.data + BLOCK_HEADER_BYTES + 4) == 1);
    require(rl_read_u8(&chunk) == CHUNK_ZSTD);
    size_t size = rl_read_varint(&chunk);
    rl_buffer_append_u8(plain, CHUNK_PLAIN);
    rl_buffer_append_varint(plain, size);
    require(ZSTD_decompress(rl_buffer_extend(plain, size), size, chunk.at, chunk.left) == size);
    rl_put_u32(plain->data + END_AT, (uint32_t)(plain->size - BLOCK_HEADER_BYTES));
    return rl_buffer_slice(plain);
}

static void seed_items(enum table_id first, enum table_id last)
{
    const struct place *place;
    for (size_t i = 0; (place = place_at(first, last, i)); i++) {
        struct slice value = place->item.value;
        add_selected_seed(i, value);
        if (holds(place, BLOCK_PACK))
            add_selected_seed(i, plain_pack(value));
    }
}

static bool open_sample(relive_access access, relive_journal **journal)
{
    return is_accepted(
        rl_journal_open_on(fresh_host(), sample_store(), access, NULL, journal, &last_error),
        RELIVE_DAMAGED);
}

/* What salvage makes of it can be opened and read. */
static void salvage_sample(void)
{
    struct scratch salvaged;
    snprintf(salvaged.folder, sizeof salvaged.folder, "%.400s/salvaged", sample_folder());
    if (!is_accepted(relive_salvage(sample_store(), salvaged.folder, NULL, NULL, NULL, &last_error),
                     RELIVE_DAMAGED))
        return;
    relive_journal *journal;
    require_ok(rl_journal_open_on(fresh_host(), salvaged.folder, RELIVE_READ, NULL, &journal,
                                  &last_error));
    inspect(journal);
    relive_journal_close(journal, NULL);
    scratch_remove(&salvaged);
}

/* An application recovers its actor, reads the pending work, and gets some answer. */
static void run_application(void)
{
    const relive_options options = {RELIVE_OPTIONS_INIT, .store = sample_store(), .workers = 1,
                                    .kinds = sample_kinds};
    relive_system *system;
    if (!is_accepted(rl_system_open_on(fresh_host(), NULL, &options, &system, &last_error),
                     RELIVE_DAMAGED))
        return;
    relive_raw command = relive_json("j", "1");
    require(relive_ask(system, relive_to_name("s/1"), &command.base, NULL, NULL, &last_error) !=
            RELIVE_TIMEOUT);
    relive_close(system, NULL);
}

/* Beside what inspect requires: a store that verifies has the same events after a compaction. */
static bool run_item(enum table_id first, enum table_id last, struct slice bytes)
{
    struct reader input = rl_reader(bytes);
    struct database database;
    struct change change = {&database, place_at(first, last, rl_read_u8(&input)), {0}};
    change.value = rl_slice(input.at, input.left);
    if (!change.place)
        return false;
    restore_sample();
    open_tables(&database);
    require_ok(rl_database_write(&database, put_change, &change, &last_error));
    rl_database_close(&database);

    relive_journal *journal;
    struct inspection before = {0};
    if (open_sample(RELIVE_READ, &journal)) {
        before = inspect(journal);
        relive_journal_close(journal, NULL);
    }
    /* It takes as long as all the rest, so only some inputs get it. */
    if (rl_hash(bytes, 0) % SALVAGE_ONE_IN == 0)
        salvage_sample();
    bool is_open = open_sample(RELIVE_WRITE, &journal);
    require(is_open || !before.is_verified);
    if (!is_open)
        return false;
    relive_status status = relive_journal_compact(journal, NULL, &last_error);
    if (is_accepted(status, RELIVE_DAMAGED) && before.is_verified)
        require(inspect(journal).events == before.events);
    relive_journal_close(journal, NULL);
    run_application();
    return before.is_verified;
}

static void seed_blocks(void)
{
    seed_items(TABLE_LOG, TABLE_SEALED);
}

static bool run_blocks(struct slice input)
{
    return run_item(TABLE_LOG, TABLE_SEALED, input);
}

static void seed_index(void)
{
    seed_items(TABLE_INDEX, TABLE_AGENDA);
}

static bool run_index(struct slice input)
{
    return run_item(TABLE_INDEX, TABLE_AGENDA, input);
}

static void seed_snapshots(void)
{
    seed_items(TABLE_SNAPSHOTS, TABLE_SNAPSHOTS);
}

static bool run_snapshots(struct slice input)
{
    return run_item(TABLE_SNAPSHOTS, TABLE_SNAPSHOTS, input);
}

const struct fuzz_target blocks_target = {"blocks", seed_blocks, run_blocks, 200, COMPRESSED_RATIO};
const struct fuzz_target index_target = {"index", seed_index, run_index, 120, PLAIN_RATIO};
const struct fuzz_target snapshots_target = {"snapshots", seed_snapshots, run_snapshots, 120,
                                             COMPRESSED_RATIO};
