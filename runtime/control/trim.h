/* The rows of the operation `trim`. A tool header.
 *
 * Its arguments: the actor (empty for all); varints that say whether there is a highest number, and
 * which; the same for a time; and whether to take snapshots, to archive, and to run dry. */
#ifndef RELIVE_RUNTIME_CONTROL_TRIM_H
#define RELIVE_RUNTIME_CONTROL_TRIM_H

enum trim_row {
    TRIM_ROW_EVENT = 0, /* a line of the archive, with its line break */
    TRIM_ROW_SYNC = 1,  /* empty; nothing is deleted until the client has taken it */
    TRIM_ROW_KEPT = 2,  /* texts of the actor and the reason, and a varint of the events it keeps */
    TRIM_ROW_DELETED = 3, /* a varint; each node ends with one, also if only some were trimmed */
};

#endif
