sources += files('roster.c', 'sleep.c')
