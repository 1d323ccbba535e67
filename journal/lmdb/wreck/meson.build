sources += files(
  'chain.c',
  'derived.c',
  'files.c',
  'finds.c',
  'ranges.c',
  'snapshots.c',
  'trees.c',
)
