sources += files(
  'batch.c',
  'elsewhere.c',
  'follower.c',
  'plan.c',
  'progress.c',
  'projections.c',
  'provenance.c',
  'stored.c',
  'window.c',
)
