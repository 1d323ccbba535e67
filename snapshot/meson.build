sources += files(
  'batch.c',
  'content.c',
  'coverage.c',
  'snapshot.c',
  'snapshotter.c',
  'stored.c',
)
