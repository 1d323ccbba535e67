sources += files('clocks.c', 'entry.c', 'listing.c', 'reader.c', 'service.c', 'turn.c', 'window.c')
