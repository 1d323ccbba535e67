sources += files('ending.c', 'intake.c', 'list.c', 'request.c', 'service.c', 'stored.c')
