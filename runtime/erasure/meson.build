sources += files(
  'erase.c',
  'pending.c',
)
