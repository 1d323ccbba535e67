# Other processes, and other users of a store's files.
