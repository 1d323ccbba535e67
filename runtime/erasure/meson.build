sources += files(
  'erase.c',
  'finisher.c',
  'pending.c',
)
