# Input past each limit, and disks with no room.
