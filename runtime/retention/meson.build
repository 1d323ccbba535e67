sources += files(
  'sweep.c',
  'sweeper.c',
)
