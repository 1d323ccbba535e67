sources += files('ending.c', 'intake.c', 'list.c', 'moves.c', 'request.c', 'service.c', 'stored.c')
