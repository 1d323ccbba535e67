sources += files(
  'batch.c',
  'follower.c',
  'plan.c',
  'projections.c',
  'provenance.c',
  'stored.c',
  'window.c',
)
