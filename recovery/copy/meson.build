sources += files('copy.c', 'cut.c', 'export_read.c', 'export_write.c', 'pending.c', 'rewind.c')
