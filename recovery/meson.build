sources += files(
  'audit.c',
  'drop.c',
  'model.c',
  'offsets.c',
  'origin.c',
  'owned_kinds.c',
  'recovery.c',
  'replay.c',
  'state.c',
  'tail.c',
  'upcast.c',
  'verify.c',
)
subdir('copy')
subdir('import')
subdir('trim')
subdir('salvage')
