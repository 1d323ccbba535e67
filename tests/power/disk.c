/* Following a record: which changes each sync makes durable. */
#include "disk.h"

#include <stdio.h>
#include <sys/stat.h>

struct disk disk_new(void)
{
    return (struct disk){new_buffer(), new_buffer()};
}

void disk_free(struct disk *disk)
{
    for (size_t i = 0; i < LENGTH(void *, &disk->nodes); i++) {
        struct node_of_disk *node = ITEMS(struct node_of_disk *, &disk->nodes)[i];
        rl_buffer_free(&node->durable);
        rl_buffer_free(&node->changes);
        free(node);
    }
    rl_buffer_free(&disk->nodes);
    rl_buffer_free(&disk->syncs);
}

struct node_of_disk *disk_find(const struct disk *disk, uint64_t inode)
{
    for (size_t i = 0; inode && i < LENGTH(void *, &disk->nodes); i++)
        if (ITEMS(struct node_of_disk *, &disk->nodes)[i]->inode == inode)
            return ITEMS(struct node_of_disk *, &disk->nodes)[i];
    return NULL;
}

static struct node_of_disk *add_node(struct disk *disk, const struct call *call)
{
    struct node_of_disk *node = malloc(sizeof *node);
    require(node, "out of memory");
    *node = (struct node_of_disk){call->inode, call->kind != CALL_CREATE, call->name, new_buffer(),
                                  new_buffer()};
    append(&disk->nodes, &node, sizeof node);
    return node;
}

/* Gives what the name led to, or NULL. */
static struct node_of_disk *take_name(struct buffer *names, const char *text)
{
    struct name *each = ITEMS(struct name, names);
    for (size_t i = 0, count = LENGTH(struct name, names); i < count; i++) {
        if (strcmp(each[i].text, text) != 0)
            continue;
        struct node_of_disk *node = each[i].node;
        each[i] = each[count - 1];
        names->size -= sizeof *each;
        return node;
    }
    return NULL;
}

void change_apply(const struct change *change, struct buffer *contents)
{
    const struct call *call = change->call;
    if (call->kind == CALL_RESIZE) {
        resize(contents, call->number);
    } else if (call->size) {
        resize(contents, call->number + call->size > contents->size ? call->number + call->size
                                                                    : contents->size);
        memcpy(contents->data + call->number, call_bytes(call), call->size);
    } else {
        struct name name = {.node = change->named};
        memcpy(name.text, call->kind == CALL_RENAME ? call->new_name : call->name, NAME_BYTES);
        take_name(contents, call->name);
        take_name(contents, name.text);
        if (name.node)
            append(contents, &name, sizeof name);
    }
}

static struct node_of_disk *look_up(const struct node_of_disk *folder, const char *text)
{
    struct buffer names = new_buffer();
    append(&names, folder->durable.data, folder->durable.size);
    for (size_t i = 0; i < LENGTH(struct change, &folder->changes); i++)
        change_apply(&ITEMS(struct change, &folder->changes)[i], &names);
    struct node_of_disk *node = take_name(&names, text);
    rl_buffer_free(&names);
    return node;
}

static void change_name(struct disk *disk, const struct call *call)
{
    struct node_of_disk *folder = disk_find(disk, call->folder);
    struct change change = {.call = call};
    if (call->kind == CALL_CREATE || call->kind == CALL_MKDIR) {
        /* A file system may give out the number of a removed file again. */
        struct node_of_disk *former = disk_find(disk, call->inode);
        if (former)
            former->inode = 0;
        change.named = folder ? add_node(disk, call) : NULL;
    } else if (call->kind == CALL_LINK) {
        change.named = disk_find(disk, call->inode);
    } else if (call->kind == CALL_RENAME) {
        require(disk_find(disk, call->number) == folder,
                "%s is renamed into another folder, which is not modelled", call->name);
        change.named = folder ? look_up(folder, call->name) : NULL;
    } else if (call->kind == CALL_REMOVE && folder) {
        const struct node_of_disk *removed = look_up(folder, call->name);
        change.removes_folder = removed && removed->is_folder;
    }
    if (folder)
        append(&folder->changes, &change, sizeof change);
}

/* The newest that the thread began: a killed process leaves others unfinished. */
static const struct call *start_of_sync(const struct disk *disk, const struct call *end)
{
    for (size_t i = LENGTH(void *, &disk->syncs); i--;)
        if (ITEMS(const struct call *, &disk->syncs)[i]->thread == end->thread)
            return ITEMS(const struct call *, &disk->syncs)[i];
    give_up("the record ends a sync that never began");
}

static void end_sync(struct node_of_disk *node, const struct call *start)
{
    struct change *changes = ITEMS(struct change, &node->changes);
    size_t covered = 0;
    while (covered < LENGTH(struct change, &node->changes) && changes[covered].call < start)
        change_apply(&changes[covered++], &node->durable);
    node->changes.size -= covered * sizeof *changes;
    if (covered)
        memmove(changes, changes + covered, node->changes.size);
}

void disk_apply(struct disk *disk, const struct call *call)
{
    if (call->kind == CALL_ROOT)
        add_node(disk, call);
    if (call->folder) {
        change_name(disk, call);
        return;
    }
    struct node_of_disk *node = disk_find(disk, call->inode);
    if (!node || call->kind == CALL_ROOT || call->kind == CALL_OUTPUT)
        return;
    if (call->kind == CALL_SYNC)
        append(&disk->syncs, &call, sizeof call);
    else if (call->kind == CALL_SYNC_END)
        end_sync(node, start_of_sync(disk, call));
    else if (call->kind == CALL_DSYNC_END)
        ITEMS(struct change, &node->changes)
    [LENGTH(struct change, &node->changes) - 1].is_certain = true;
    else if (call->size || call->kind == CALL_RESIZE)
        append(&node->changes, &(struct change){.call = call}, sizeof(struct change));
}

bool disk_gains_by(const struct disk *disk, const struct call *call)
{
    const struct node_of_disk *node = disk_find(disk, call->inode);
    return (call->kind == CALL_SYNC_END || call->kind == CALL_DSYNC_END) && node &&
           node->changes.size;
}

static bool has_loose(const struct disk *disk, bool (*matches)(const struct change *change))
{
    for (size_t i = 0; i < LENGTH(void *, &disk->nodes); i++) {
        const struct buffer *changes = &ITEMS(struct node_of_disk *, &disk->nodes)[i]->changes;
        for (size_t j = 0; j < LENGTH(struct change, changes); j++)
            if (matches(&ITEMS(struct change, changes)[j]))
                return true;
    }
    return false;
}

static bool is_rename(const struct change *change)
{
    return change->call->kind == CALL_RENAME;
}

static bool is_folder_removal(const struct change *change)
{
    return change->removes_folder;
}

bool disk_has_loose_rename(const struct disk *disk)
{
    return has_loose(disk, is_rename);
}

bool disk_has_loose_folder_removal(const struct disk *disk)
{
    return has_loose(disk, is_folder_removal);
}

/* ---- The record's file ---- */

static void put(FILE *record, struct call call, const void *bytes)
{
    fwrite(&call, sizeof call, 1, record);
    if (call.size)
        fwrite(bytes, 1, call.size, record);
    fwrite(&(uint64_t){0}, 1, call_padding(call.size), record);
}

static void put_tree(FILE *record, const char *path, struct call call)
{
    struct stat found;
    require(stat(path, &found) == 0, "cannot find %s", path);
    call.inode = found.st_ino;
    call.kind = !call.folder ? CALL_ROOT : S_ISDIR(found.st_mode) ? CALL_MKDIR : CALL_CREATE;
    put(record, call, "");
    struct buffer contents = call.kind == CALL_CREATE ? read_file(path) : list_folder(path);
    if (call.kind == CALL_CREATE)
        put(record, (struct call){.kind = CALL_WRITE, .inode = call.inode, .size = contents.size},
            contents.data);
    for (size_t i = 0; call.kind != CALL_CREATE && i < LENGTH(struct phrase, &contents); i++) {
        const char *name = ITEMS(struct phrase, &contents)[i].text;
        struct call inner = {.folder = call.inode};
        snprintf(inner.name, NAME_BYTES, "%.*s", NAME_BYTES - 1, name);
        put_tree(record, phrase("%s/%s", path, name).text, inner);
    }
    rl_buffer_free(&contents);
    put(record, (struct call){.kind = CALL_SYNC, .inode = call.inode}, "");
    put(record, (struct call){.kind = CALL_SYNC_END, .inode = call.inode}, "");
}

void record_begin(const char *record, const char *root)
{
    FILE *file = fopen(record, "we");
    require(file, "cannot create %s", record);
    put_tree(file, root, (struct call){0});
    require(!ferror(file) && fclose(file) == 0, "cannot write %s", record);
}

void record_add(const char *record, struct call call)
{
    FILE *file = fopen(record, "ae");
    require(file, "cannot open %s", record);
    put(file, call, "");
    require(!ferror(file) && fclose(file) == 0, "cannot write %s", record);
}

const struct call *record_next(const struct buffer *record, const struct call *call)
{
    const uint8_t *end = record->data + record->size;
    const uint8_t *at =
        call ? call_bytes(call) + call->size + call_padding(call->size) : record->data;
    require(at == end || (at < end && (size_t)(end - at) >= sizeof *call),
            "the record is cut short");
    return at == end ? NULL : (const struct call *)(const void *)at;
}
