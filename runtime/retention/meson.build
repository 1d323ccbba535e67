sources += files(
  'expiry.c',
  'finish.c',
  'sweep.c',
  'sweeper.c',
)
