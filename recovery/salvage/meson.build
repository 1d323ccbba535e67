sources += files(
  'accept.c',
  'actors.c',
  'pending.c',
  'salvage.c',
)
