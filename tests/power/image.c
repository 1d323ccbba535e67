/* Building images, and comparing a disk with the real files. */
#include "image.h"

#include "journal/lmdb/block.h"
#include "journal/lmdb/folder.h"
#include "journal/lmdb/layout.h"

enum {
    SECTOR_BYTES = 512
};

const struct fate fates[FATE_COUNT + 1] = {
    {"all is lost", .name_lost = 100, .size_lost = 100, .write_lost = 100},
    {"anything goes", .name_lost = 50, .size_lost = 30, .sector_lost = 30, .sector_garbled = 20},
    {"one sector a write is garbled", .name_lost = 50, .spoils_one = true},
    {"whole writes are lost", .name_lost = 50, .size_lost = 30, .write_lost = 50},
    {"names alone are kept", .size_lost = 50, .write_lost = 100},
    {"names alone are lost", .name_lost = 100},
    {"a few sectors are lost", .name_lost = 20, .sector_lost = 5},
    {"all is kept", .name_lost = 0},
    [FATE_FOLDERS_RETURN] = {"removed folders alone come back", .revives_folders = true},
};

struct building {
    const struct fate *fate;
    uint64_t seed;
};

static bool happens(struct building *building, unsigned odds)
{
    return draw(&building->seed) % 100 < odds;
}

static void fill_with_noise(struct building *building, uint8_t *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t noise = draw(&building->seed);
        memcpy(bytes + at, &noise, size - at < sizeof noise ? size - at : sizeof noise);
    }
}

/* All of it, its end, or one bit. */
static void garble(struct building *building, uint8_t *sector, size_t size)
{
    uint64_t how = draw(&building->seed) % 3;
    size_t at = how ? draw(&building->seed) % size : 0;
    if (how == 2)
        sector[at] ^= (uint8_t)(1 << draw(&building->seed) % 8);
    else
        fill_with_noise(building, sector + at, size - at);
}

static void write_sectors(struct building *building, const struct call *call,
                          const struct node_of_disk *node, struct buffer *bytes)
{
    size_t start = call->kind == CALL_APPENDED ? node->durable.size : call->number;
    size_t end = call->number + call->size;
    if (end > bytes->size)
        resize(bytes, end);
    if (start >= end || happens(building, building->fate->write_lost))
        return;
    size_t first = start / SECTOR_BYTES, last = (end - 1) / SECTOR_BYTES;
    size_t spoiled = first + draw(&building->seed) % (last - first + 1);
    /* LMDB counts on the one sector of its meta being written whole or not at all. */
    bool is_whole = first == last && end <= META_PAGES * (size_t)PAGE_BYTES &&
                    strcmp(node->first_name, DATA_FILE) == 0;
    for (size_t sector = first; sector <= last; sector++) {
        size_t edge = sector * SECTOR_BYTES, next = edge + SECTOR_BYTES;
        size_t from = edge > start ? edge : start, to = next < end ? next : end;
        if (happens(building, building->fate->sector_lost))
            continue;
        memcpy(bytes->data + from, call_bytes(call) + (from - call->number), to - from);
        if (!is_whole &&
            (building->fate->spoils_one ? sector == spoiled
                                        : happens(building, building->fate->sector_garbled)))
            garble(building, bytes->data + edge, (next < bytes->size ? next : bytes->size) - edge);
    }
}

static struct buffer contents_of(struct building *building, const struct node_of_disk *node)
{
    struct buffer contents = new_buffer();
    append(&contents, node->durable.data, node->durable.size);
    size_t size = contents.size;
    for (size_t i = 0; i < LENGTH(struct change, &node->changes); i++) {
        const struct change *change = &ITEMS(struct change, &node->changes)[i];
        const struct call *call = change->call;
        if (change->removes_folder && building->fate->revives_folders)
            continue;
        bool is_kept =
            change->is_certain || !happens(building, node->is_folder ? building->fate->name_lost
                                                                     : building->fate->size_lost);
        if (call->size && !change->is_certain)
            write_sectors(building, call, node, &contents);
        else if (is_kept)
            change_apply(change, &contents);
        if (is_kept && (call->kind == CALL_RESIZE || call->number + call->size > size))
            size = call->number + call->size;
    }
    if (!node->is_folder)
        resize(&contents, size);
    return contents;
}

/* LMDB writes its table of readers through a map, and never syncs it. */
static bool is_mapped(const struct node_of_disk *node)
{
    return strcmp(node->first_name, READERS_FILE) == 0;
}

static void build(struct building *building, const struct node_of_disk *node, const char *path)
{
    struct buffer contents = contents_of(building, node);
    if (node->is_folder) {
        make_folder(path);
        for (size_t i = 0; i < LENGTH(struct name, &contents); i++) {
            const struct name *name = &ITEMS(struct name, &contents)[i];
            build(building, name->node, phrase("%s/%s", path, name->text).text);
        }
    } else {
        if (is_mapped(node) && happens(building, 50))
            fill_with_noise(building, contents.data, contents.size);
        write_file(path, rl_buffer_slice(&contents));
    }
    rl_buffer_free(&contents);
}

static const struct node_of_disk *root_of(const struct disk *disk)
{
    return ITEMS(struct node_of_disk *, &disk->nodes)[0];
}

void image_build(const struct disk *disk, const struct fate *fate, uint64_t seed, const char *path)
{
    remove_tree(path);
    build(&(struct building){fate, seed}, root_of(disk), path);
}

static const char *compare(const struct node_of_disk *node, const char *path)
{
    if (!exists(path) || is_folder(path) != node->is_folder)
        return node->first_name;
    struct buffer ours = contents_of(&(struct building){&(struct fate){0}, 0}, node);
    struct buffer real = node->is_folder ? list_folder(path) : read_file(path);
    bool is_same = node->is_folder ? LENGTH(struct name, &ours) == LENGTH(struct phrase, &real)
                   : is_mapped(node)
                       ? ours.size == real.size
                       : rl_slice_equal(rl_buffer_slice(&ours), rl_buffer_slice(&real));
    const char *difference = is_same ? NULL : node->first_name;
    for (size_t i = 0; node->is_folder && !difference && i < LENGTH(struct name, &ours); i++) {
        const struct name *name = &ITEMS(struct name, &ours)[i];
        difference = compare(name->node, phrase("%s/%s", path, name->text).text);
    }
    rl_buffer_free(&ours);
    rl_buffer_free(&real);
    return difference;
}

const char *image_difference(const struct disk *disk, const char *path)
{
    return compare(root_of(disk), path);
}
