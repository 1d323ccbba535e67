sources += files('actions.c', 'expect.c', 'kit.c', 'pending.c', 'probes.c', 'show.c', 'states.c')
