sources += files(
  'actors.c',
  'pending.c',
  'salvage.c',
)
