/* Snapshots, as the rows of sql/snapshots.sql. */
#include "journal/postgres/upkeep.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/table.h"
#include "journal/pins.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    OWNER_BYTES = 16,
    PART_BYTES = 8 << 20,
    INLINE_BYTES = 32 << 20, /* of all the contents in one statement */
    ROWS_PER_LISTING = 4096,
};

#define HEAD_COLUMNS \
    "owner, seq, position, time, state_version, partial_for, bytes, content_hash, checksum, actor"

enum column {
    OWNER,
    SEQ,
    POSITION,
    TIME,
    STATE_VERSION,
    PARTIAL_FOR,
    BYTES,
    CONTENT_HASH,
    CHECKSUM,
    ACTOR,
    CONTENT,
    COLUMN_COUNT
};

/* A row, but for its content. */
struct head {
    uint8_t owner[OWNER_BYTES];
    struct snapshot_entry entry;
    uint64_t content_hash;
};

static struct slice owner_of(const struct head *head)
{
    return rl_slice(head->owner, OWNER_BYTES);
}

/* The columns from SEQ to CHECKSUM. */
static void list_numbers(const struct head *head, uint64_t numbers[COLUMN_COUNT])
{
    numbers[SEQ] = head->entry.seq;
    numbers[POSITION] = head->entry.position;
    numbers[TIME] = (uint64_t)head->entry.time;
    numbers[STATE_VERSION] = head->entry.state_version;
    numbers[PARTIAL_FOR] = head->entry.partial_for;
    numbers[BYTES] = head->entry.bytes;
    numbers[CONTENT_HASH] = head->content_hash;
    uint8_t bytes[(CHECKSUM - SEQ) * sizeof(uint64_t)];
    for (size_t column = SEQ; column < CHECKSUM; column++)
        rl_put_u64(bytes + (column - SEQ) * sizeof(uint64_t), numbers[column]);
    numbers[CHECKSUM] = rl_hash(rl_slice(bytes, sizeof bytes), rl_hash(head->entry.name, 0));
}

/* ---- Reading ---- */

/* The name is lent by the rows. */
static struct head head_in(const PGresult *rows, int row)
{
    struct head head = {
        .entry = {.name = rl_pg_bytes(rows, row, ACTOR),
                  .seq = (uint64_t)rl_pg_integer(rows, row, SEQ),
                  .position = (uint64_t)rl_pg_integer(rows, row, POSITION),
                  .time = rl_pg_integer(rows, row, TIME),
                  .state_version = (uint32_t)rl_pg_integer(rows, row, STATE_VERSION),
                  .partial_for = (uint64_t)rl_pg_integer(rows, row, PARTIAL_FOR),
                  .bytes = (uint64_t)rl_pg_integer(rows, row, BYTES)},
        .content_hash = (uint64_t)rl_pg_integer(rows, row, CONTENT_HASH)};
    rl_hash_wide(head.entry.name, head.owner);
    if (!rl_slice_equal(owner_of(&head), rl_pg_bytes(rows, row, OWNER))) {
        head.entry.name = rl_slice_of("");
        head.entry.damaged = true;
    }
    uint64_t numbers[COLUMN_COUNT];
    list_numbers(&head, numbers);
    for (int column = SEQ; column <= CHECKSUM; column++)
        head.entry.damaged |= numbers[column] != (uint64_t)rl_pg_integer(rows, row, column);
    return head;
}

static int by_seq(const void *left, const void *right)
{
    const struct snapshot_entry *a = left, *b = right;
    return (a->seq > b->seq) - (a->seq < b->seq);
}

/* The rows that are still to be listed. */
struct listing {
    uint8_t first[OWNER_BYTES];
    int64_t first_seq;
    uint8_t last[OWNER_BYTES];
    bool more;
};

static relive_status list_some(struct pg_store *store, struct slice name, struct listing *listing,
                               struct snapshot_list *list, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "listing snapshots",
        .text = "SELECT " HEAD_COLUMNS " FROM snapshots WHERE (owner, seq) >= ($1::uuid, "
                "$2::bigint) AND owner <= $3::uuid ORDER BY owner, seq LIMIT $4::bigint"};
    struct pg_parameters parameters = rl_pg_parameters(store->host.allocator);
    rl_pg_bind_bytes(&parameters, rl_slice(listing->first, OWNER_BYTES));
    rl_pg_bind_bigint(&parameters, listing->first_seq);
    rl_pg_bind_bytes(&parameters, rl_slice(listing->last, OWNER_BYTES));
    rl_pg_bind_bigint(&parameters, ROWS_PER_LISTING + 1);
    PGresult *rows = NULL;
    relive_status status = rl_pg_pool_read(store->pool, &statement, &parameters, &rows, error);
    rl_pg_parameters_free(&parameters);
    int count = PQntuples(rows);
    listing->more = count > ROWS_PER_LISTING;
    if (listing->more) {
        count--;
        memcpy(listing->first, rl_pg_bytes(rows, count, OWNER).data, OWNER_BYTES);
        listing->first_seq = rl_pg_integer(rows, count, SEQ);
    }
    for (int row = 0; status == RELIVE_OK && row < count; row++) {
        struct head head = head_in(rows, row);
        if (name.size)
            head.entry.name = name;
        if (!rl_snapshot_list_add(list, &head.entry))
            status = rl_no_memory(error);
    }
    PQclear(rows);
    return status;
}

relive_status rl_pg_list_snapshots(struct backend *backend, struct slice name,
                                   struct snapshot_list *list, relive_error *error)
{
    struct listing listing = {.first_seq = INT64_MIN, .more = true};
    memset(listing.last, UINT8_MAX, OWNER_BYTES);
    if (name.size) {
        rl_hash_wide(name, listing.first);
        memcpy(listing.last, listing.first, OWNER_BYTES);
    }
    size_t count_before = list->count;
    relive_status status = RELIVE_OK;
    while (status == RELIVE_OK && listing.more)
        status = list_some(rl_pg_store_of(backend), name, &listing, list, error);
    /* The server takes the numbers as signed. */
    if (name.size && list->count > count_before)
        qsort(list->entries + count_before, list->count - count_before, sizeof *list->entries,
              by_seq);
    return status;
}

static relive_status fail_gone(uint64_t seq, relive_error *error)
{
    return rl_fail(error, RELIVE_NOT_FOUND, "there is no snapshot at %" PRIu64, seq);
}

/* Appends the parts, as far as they follow each other. */
static relive_status read_parts(struct pg_store *store, const struct head *head,
                                struct buffer *content, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "reading a snapshot",
        .text =
            "SELECT (SELECT content FROM snapshot_parts WHERE owner = $1::uuid AND content_hash "
            "= $3::bigint AND start = $4::bigint) FROM snapshots WHERE owner = $1::uuid AND "
            "seq = $2::bigint AND content_hash = $3::bigint AND content IS NULL"};
    relive_status status = RELIVE_OK;
    struct slice part = {.size = 1};
    for (uint64_t start = 0; status == RELIVE_OK && part.size && start < head->entry.bytes;
         start += part.size) {
        struct pg_parameters parameters = rl_pg_parameters(store->host.allocator);
        rl_pg_bind_bytes(&parameters, owner_of(head));
        rl_pg_bind_bigint(&parameters, (int64_t)head->entry.seq);
        rl_pg_bind_bigint(&parameters, (int64_t)head->content_hash);
        rl_pg_bind_bigint(&parameters, (int64_t)start);
        PGresult *rows = NULL;
        status = rl_pg_pool_read(store->pool, &statement, &parameters, &rows, error);
        rl_pg_parameters_free(&parameters);
        if (status == RELIVE_OK && !PQntuples(rows))
            status = fail_gone(head->entry.seq, error);
        if (status == RELIVE_OK) {
            part = rl_pg_bytes(rows, 0, 0);
            rl_buffer_append(content, part.data, part.size);
        }
        PQclear(rows);
    }
    return status;
}

static relive_status take_content(struct pg_store *store, const PGresult *rows,
                                  const struct head *head, struct buffer *content,
                                  relive_error *error)
{
    size_t start = content->size;
    struct slice whole = rl_pg_bytes(rows, 0, CONTENT);
    relive_status status = RELIVE_OK;
    rl_buffer_append(content, whole.data, whole.size);
    if (!head->entry.damaged && PQgetisnull(rows, 0, CONTENT))
        status = read_parts(store, head, content, error);
    if (content->failed)
        return rl_no_memory(error);
    whole = rl_slice(content->data + start, content->size - start);
    if (status == RELIVE_OK && (head->entry.damaged || whole.size != head->entry.bytes ||
                                rl_hash(whole, 0) != head->content_hash))
        status = rl_fail(error, RELIVE_DAMAGED, "the snapshot at %" PRIu64 " is damaged",
                         head->entry.seq);
    if (status != RELIVE_OK)
        content->size = start;
    return status;
}

relive_status rl_pg_read_snapshot(struct backend *backend, struct slice name, uint64_t seq,
                                  struct snapshot_entry *entry, struct buffer *content,
                                  relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "reading a snapshot",
        .text = "SELECT " HEAD_COLUMNS
                ", content FROM snapshots WHERE owner = $1::uuid AND seq = $2::bigint"};
    struct pg_store *store = rl_pg_store_of(backend);
    struct head head;
    rl_hash_wide(name, head.owner);
    struct pg_parameters parameters = rl_pg_parameters(store->host.allocator);
    rl_pg_bind_bytes(&parameters, owner_of(&head));
    rl_pg_bind_bigint(&parameters, (int64_t)seq);
    PGresult *rows = NULL;
    relive_status status = rl_pg_pool_read(store->pool, &statement, &parameters, &rows, error);
    rl_pg_parameters_free(&parameters);
    if (status == RELIVE_OK && !PQntuples(rows))
        status = fail_gone(seq, error);
    if (status == RELIVE_OK) {
        head = head_in(rows, 0);
        status = take_content(store, rows, &head, content, error);
    }
    if (status == RELIVE_OK) {
        *entry = head.entry;
        entry->name = name;
    }
    PQclear(rows);
    return status;
}

/* ---- Changing ---- */

static relive_status add_parts(struct pg_store *store, const struct head *head,
                               struct slice content, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "storing part of a snapshot",
        .text = "CALL add_snapshot_part($1::bigint, $2::bigint[], $3::bigint[], $4::uuid, "
                "$5::bigint, $6::bigint, $7::bytea)"};
    shard_set shard = rl_shard_bit(rl_shard_of_name(head->entry.name));
    for (size_t start = 0; start < content.size; start += PART_BYTES) {
        size_t left = content.size - start;
        struct pg_parameters parameters;
        relive_status status = rl_pg_begin_write(store, shard, &parameters, error);
        if (status != RELIVE_OK)
            return status;
        rl_pg_bind_bytes(&parameters, owner_of(head));
        rl_pg_bind_bigint(&parameters, (int64_t)head->content_hash);
        rl_pg_bind_bigint(&parameters, (int64_t)start);
        rl_pg_bind_bytes(&parameters,
                         rl_slice(content.data + start, left < PART_BYTES ? left : PART_BYTES));
        status = rl_pg_write(store, &statement, &parameters, NULL, error);
        if (status != RELIVE_OK)
            return status;
    }
    return RELIVE_OK;
}

static relive_status add_change(struct pg_store *store, const struct snapshot_change *change,
                                struct pg_array columns[COLUMN_COUNT], relive_error *error)
{
    struct slice content = change->remove ? rl_slice_of("") : change->content;
    struct head head = {.entry = change->entry, .content_hash = rl_hash(content, 0)};
    head.entry.bytes = content.size;
    rl_hash_wide(head.entry.name, head.owner);
    uint64_t numbers[COLUMN_COUNT];
    list_numbers(&head, numbers);
    rl_pg_array_add_bytes(&columns[OWNER], owner_of(&head));
    for (int column = SEQ; column <= CHECKSUM; column++)
        rl_pg_array_add_bigint(&columns[column], (int64_t)numbers[column]);
    if (change->remove)
        rl_pg_array_add_null(&columns[ACTOR]);
    else
        rl_pg_array_add_bytes(&columns[ACTOR], head.entry.name);
    if (content.size <= PART_BYTES &&
        columns[CONTENT].elements.size + content.size <= INLINE_BYTES) {
        rl_pg_array_add_bytes(&columns[CONTENT], content);
        return RELIVE_OK;
    }
    rl_pg_array_add_null(&columns[CONTENT]);
    return add_parts(store, &head, content, error);
}

/* Whether `later` has no change to the same snapshot. It then gets this one. */
static relive_status check_last(struct table *later, const struct snapshot_change *change,
                                bool *is_last, relive_error *error)
{
    struct table_search search =
        rl_table_search(later, rl_hash(change->entry.name, change->entry.seq));
    *is_last = true;
    for (const struct snapshot_change *each; *is_last && (each = rl_table_match(later, &search));)
        *is_last = each->entry.seq != change->entry.seq ||
                   !rl_slice_equal(each->entry.name, change->entry.name);
    union {
        const struct snapshot_change *change;
        void *item; /* the table only holds it */
    } held = {change};
    return !*is_last || rl_table_insert(later, search.hash, held.item) ? RELIVE_OK
                                                                       : rl_no_memory(error);
}

/* The fence is bound first. So if a shard changes hands while parts are stored, and its other
 * holder removes them as strays, no snapshot comes to name them. */
static relive_status change_locked(struct pg_store *store, const struct snapshot_change *changes,
                                   size_t count, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "changing snapshots",
        .text = "CALL change_snapshots($1::bigint, $2::bigint[], $3::bigint[], $4::uuid[], "
                "$5::bigint[], $6::bigint[], $7::bigint[], $8::bigint[], $9::bigint[], "
                "$10::bigint[], $11::bigint[], $12::bigint[], $13::text[], $14::bytea[])"};
    const struct allocator *allocator = store->host.allocator;
    shard_set shards = 0;
    for (size_t i = 0; i < count; i++)
        shards |= rl_shard_bit(rl_shard_of_name(changes[i].entry.name));
    struct pg_parameters parameters;
    relive_status status = rl_pg_begin_write(store, shards, &parameters, error);
    if (status != RELIVE_OK)
        return status;
    /* Only with the epochs bound is it sure that they are of the tenure that the marks lie in. */
    for (size_t i = 0; status == RELIVE_OK && i < count; i++)
        if (rl_snapshot_change_is_stale(&store->backend, &changes[i]))
            status = rl_fail(error, RELIVE_NOT_STORED, "shard %u has been away meanwhile",
                             rl_shard_of_name(changes[i].entry.name));
    struct pg_array columns[COLUMN_COUNT];
    for (int column = 0; column < COLUMN_COUNT; column++)
        columns[column] = rl_pg_array(allocator, PG_BIGINT);
    columns[OWNER].type = PG_UUID;
    columns[ACTOR].type = PG_TEXT;
    columns[CONTENT].type = PG_BYTEA;
    struct table later = rl_table(allocator);
    for (size_t i = count; status == RELIVE_OK && i-- > 0;) {
        bool is_last;
        status = check_last(&later, &changes[i], &is_last, error);
        if (status == RELIVE_OK && is_last)
            status = add_change(store, &changes[i], columns, error);
    }
    rl_table_free(&later);
    for (int column = 0; column < COLUMN_COUNT; column++)
        rl_pg_bind_array(&parameters, &columns[column]);
    if (status == RELIVE_OK)
        return rl_pg_write(store, &statement, &parameters, NULL, error);
    rl_pg_parameters_free(&parameters);
    return status;
}

relive_status rl_pg_change_snapshots(struct backend *backend, const struct snapshot_change *changes,
                                     size_t count, relive_error *error)
{
    struct pg_store *store = rl_pg_store_of(backend);
    pthread_mutex_lock(&store->snapshotting);
    relive_status status = count ? change_locked(store, changes, count, error) : RELIVE_OK;
    /* The call may yet arrive, and must not land after an erasure or a trim. So nothing more is
     * committed until reopening has raised the epochs. */
    if (status == RELIVE_UNKNOWN)
        atomic_store(&store->needs_reopening, true);
    pthread_mutex_unlock(&store->snapshotting);
    return status;
}

relive_status rl_pg_remove_stray_parts(struct pg_store *store, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "removing parts of no snapshot",
        .text = "CALL sweep_snapshot_parts($1::bigint, $2::bigint[], $3::bigint[])",
        .is_slow = true};
    struct pg_parameters parameters;
    pthread_mutex_lock(&store->snapshotting);
    relive_status status =
        rl_pg_begin_write(store, atomic_load(&store->backend.cluster->held), &parameters, error);
    if (status == RELIVE_OK)
        status = rl_pg_write(store, &statement, &parameters, NULL, error);
    pthread_mutex_unlock(&store->snapshotting);
    return status;
}
